from roost.classads import ClassAd
from roost.daemons.schedd.runs.url_statistics import add_statistics
from roost.protocol.messages.claims import UrlReport


def test_totals_add_up_over_runs_and_a_node_can_set_only_counters():
    job = ClassAd()
    for totals in (
        {"S3SizeBytes": 2**33, "FILEFilesCount": 1},
        {"S3SizeBytes": 1, "Owner": 1, "a b": 1, "XFilesCount": -1},
        {},
    ):
        add_statistics(job, UrlReport("Input", totals), 0)
    assert dict(job.evaluate("TransferInputStats", 0).items()) == {
        "S3SizeBytesLastRun": 1,
        "S3SizeBytesTotal": 2**33 + 1,
        "FILEFilesCountTotal": 1,
    }
