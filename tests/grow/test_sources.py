"""Reading sources and engines from settings, and filling in an engine's commands."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.client.admin.growing import as_words, setting_line
from roost.config import Config
from roost.config.settings import grow
from roost.daemons.provisioner.engines import Listed, filled, read_listing
from roost.daemons.provisioner.sources import read_source
from roost.daemons.provisioner.store import Allocation, Records, load_records, save_records

PBS = """
GROW_ENGINE_pbs_SUBMIT = qsub -N {name} -l ncpus={cpus} {options}
GROW_ENGINE_pbs_STATE = sh -c 'qstat | awk "{ print }"'
GROW_ENGINE_pbs_CANCEL = qdel {ids}
"""


def source(text, name="slurm"):
    return read_source(Config.from_text("DAEMON_LIST = COLLECTOR SCHEDD\n" + text, path="pool.conf"), name)


@pytest.mark.parametrize(
    ("text", "name", "field", "value"),
    [
        ("GROW_slurm_CPUS = 3", "slurm", "memory_mib", 6144),
        ("GROW_SLURM_MEMORY = 1.5 GB", "slurm", "memory_mib", 1536),
        ("GROW_slurm_WALLTIME = 1:30:00", "slurm", "walltime_s", 5400),
        ("GROW_slurm_OPTIONS = -A 'my lab'", "slurm", "options", ("-A", "my lab")),
        ("GROW_lab_ENGINE = SSH\nGROW_lab_HOSTS = a, me@b", "lab", "max_nodes", 2),
        ("", "slurm", "shares_files", True),
        ("GROW_ssh_HOSTS = a", "ssh", "walltime_s", 365 * 86_400),
        (PBS, "pbs", "shares_files", False),
    ],
)
def test_a_setting_is_read(text, name, field, value):
    assert getattr(source(text, name), field) == value


def test_one_field_of_a_built_in_engine_can_be_replaced():
    engine = source("GROW_ENGINE_slurm_CANCEL = scancel --quiet {ids}").engine
    assert (engine.submit[0], engine.cancel) == ("sbatch", ("scancel", "--quiet", "{ids}"))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "slrum", "Did you mean slurm"),
        ("", "../x", "cannot be the name"),
        ("GROW_slurm_MEMORY = lots", "slurm", "pool.conf.*2.*not a size"),
        ("GROW_slurm_WALLTIME = 5", "slurm", "at least 10 s"),
        ("GROW_slurm_IDLE = soon", "slurm", "GROW_slurm_IDLE is not valid"),
        ("GROW_slurm_OPTIONS = 'open", "slurm", "no closing quotation"),
        ("GROW_slurm_HOSTS = a", "slurm", "chooses the machines itself"),
        ("GROW_slurm_ENVIRONMENT = A", "slurm", "sets no variable"),
        ("GROW_slurm_NODE_CONFIG = /no/such", "slurm", "/no/such"),
        ("", "ssh", "no machine to log in to"),
        ("GROW_ssh_HOSTS = -oProxyCommand=x", "ssh", "is not a host"),
        (PBS + "GROW_ENGINE_pbs_SUBMIT = qsub -N {nmae}", "pbs", "no placeholder {nmae}"),
        (PBS + "GROW_ENGINE_pbs_SUBMIT = qsub", "pbs", "must give the allocation the name"),
        (PBS + "GROW_ENGINE_pbs_CANCEL = qdel", "pbs", "argument {ids}"),
        (PBS + "GROW_ENGINE_pbs_STUCK = (", "pbs", "STUCK is not valid"),
        ("SHARED_POOL = true", "slurm", "Only a personal pool"),
    ],
)
def test_a_mistake_is_named(text, name, message):
    with pytest.raises(UserError, match=message):
        source(text, name)


def test_a_command_is_filled_word_by_word():
    command = shlex.split("run --name={name} --gres=gpu:{gpus} {options} '${name} %{name}'")
    values = {"name": "a {gpus}", "gpus": "", "options": ["x y", "{name}"]}
    assert filled(command, values) == ["run", "--name=a {gpus}", "x y", "{name}", "${name} %{name}"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text("a $(){}'\"\\#;=@,é"), min_size=1, max_size=3))
def test_saved_options_come_back_as_they_were_given(options):
    assert source(setting_line(grow.OPTIONS.named("slurm"), as_words(options))).options == tuple(options)


def test_a_line_break_cannot_add_a_setting():
    with pytest.raises(UserError, match="one line"):
        setting_line(grow.OPTIONS.named("slurm"), as_words(["a\nGROW_slurm_CPUS = 9"]))


def test_a_listing_is_read():
    output = "CLUSTER:\r\n\nroost-1  17 PENDING (Resources)\r\n"
    assert read_listing(output) == [Listed("roost-1", "17", "PENDING (Resources)")]


def test_the_records_survive_and_a_damaged_or_newer_file_is_named(tmp_path):
    records = Records("roost-", 1, {"roost-1": Allocation("roost-1", source(PBS, "pbs"))})
    save_records(tmp_path, records)
    assert load_records(tmp_path) == records
    for text, message in (("{", "is damaged"), ('{"format": 2}', "newer release")):
        (tmp_path / "allocations.json").write_text(text)
        with pytest.raises(UserError, match=message):
            load_records(tmp_path)
