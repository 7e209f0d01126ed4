"""What a caller is told, and what is left open, when a request gets no answer."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from roost.client.jobs.dags import submit_prepared
from roost.client.pool import Pool
from roost.client.transport.connection import Unreachable
from roost.config import Config
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.submit_file import prepare
from roost.protocol.messages.requests import ClustersGranted


def test_a_submission_whose_answer_never_comes_is_not_said_to_have_failed(tmp_path):
    (tmp_path / "one.dag").write_text("JOB a a.sub\n")
    pool = Pool(Config.from_text(f"LOCAL_DIR = {tmp_path}", "SUBMIT"))
    pool.new_clusters = Mock(return_value=ClustersGranted(7, 0.0, "ada", "desk", ""))
    pool.submit = Mock(side_effect=Unreachable("The schedd does not answer."))
    prepared = prepare(["one.dag"], DagOptions(), pool.config, str(tmp_path))
    with pytest.raises(Unreachable, match="Cluster 7 may have been queued"):
        submit_prepared(pool, prepared, str(tmp_path))
    assert Path(prepared.path).exists()


def test_a_connection_is_closed_when_its_request_is_interrupted():
    pool, connection = Pool(Config.from_text("")), Mock(receive=Mock(side_effect=KeyboardInterrupt))
    pool.connect = Mock(return_value=connection)
    with pytest.raises(KeyboardInterrupt):
        pool.queues()
    connection.close.assert_called_once()
