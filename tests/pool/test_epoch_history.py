"""The epoch history and the run's expanded ad, through the commands."""

import sys


def test_runs_and_transfers_are_in_the_epoch_history_and_its_files(start_pool, tmp_path):
    (folder := tmp_path / "epochs").mkdir()
    pool = start_pool(f"JOB_EPOCH_HISTORY = {tmp_path}/all\nJOB_EPOCH_HISTORY_DIR = {folder}")
    pool.submit(
        "executable = /bin/true\nshould_transfer_files = YES\non_exit_remove = NumJobStarts == 2\n"
        f'transfer_input_files = file://{pool.write("data", "x")}\n+Size = "$$(Cpus) cores"\n'
        "log = job.log\njob_ad_information_attrs = Size\nqueue"
    )
    pool.wait_until_empty()

    def history(*flags):
        return pool.out("condor_history", *flags, "-af", "EpochAdType", "RunInstanceID").split("\n")

    for source in ([], ["-directory"], ["-file", f"{tmp_path}/all"]):
        assert history("-epochs", *source) == ["EPOCH 1", "EPOCH 0"]
        assert history("-transfer-history:I", "-forwards", *source) == ["INPUT 0", "INPUT 1"]
    assert history("-epochs", "-type", "spawn,output", "-limit", "2") == ["OUTPUT 1", "SPAWN 1"]
    assert (
        pool.out(
            "condor_history", "-transfer:I", "-limit", "1", "-af", "InputPluginResultList[0].TransferSuccess"
        )
        == "true"
    )
    assert pool.read("job.log").rpartition("Size = ")[2].startswith('"1 cores"')

    program = (
        "import htcondor2; epochs = htcondor2.Schedd().jobEpochHistory\n"
        "ads = epochs() + epochs(ad_type='transfer', since='RunInstanceID == 0')\n"
        "print([ad['EpochAdType'] for ad in ads])"
    )
    found = pool.out("roost", "exec", "--", sys.executable, "-c", program)
    assert found == str(["EPOCH", "EPOCH", "OUTPUT", "INPUT"])

    assert history("-directory", "-epochs:d", "2") == [""]
    assert [file.name for file in folder.iterdir()] == ["job.runs.1.0.ads"]
    assert history("-directory", "-epochs:d", "1") == ["EPOCH 1", "EPOCH 0"]
    assert not list(folder.iterdir())


def test_the_copy_gets_records_that_the_store_drops_at_once(start_pool, tmp_path):
    pool = start_pool(f"MAX_HISTORY_JOBS = 1\nMAX_EPOCH_HISTORY_ADS = 1\nJOB_EPOCH_HISTORY = {tmp_path}/all")
    for _ in range(4):
        pool.submit("executable = /bin/sleep\narguments = 600\nqueue")
    pool.wait_for(lambda: pool.out("condor_q", "-af", "NumJobStarts").split() == ["1"] * 4, "all to start")
    pool.run("condor_rm", "-all")
    pool.wait_until_empty()
    copied = pool.out("condor_history", "-epochs", "-file", tmp_path / "all", "-af", "ClusterId", "Cmd")
    assert sorted(copied.splitlines()) == [f"{cluster} /bin/sleep" for cluster in range(1, 5)]
