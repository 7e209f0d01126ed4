"""condor_advertise and `htcondor jobset` on a real pool."""

JOB_SET = """
name = {name}
iterator = table word {{
    red
    blue
}}
job {{
    executable = /bin/true
    hold = true
}}
job {{
    executable = /bin/true
    log = {name}.log
}}
"""


def test_ads_are_advertised_and_invalidated(pool, tmp_path):
    def tapes():
        return pool.out("condor_status", "-any", "-constraint", 'MyType == "Tape"', "-af", "Name", "Free")

    (ads := tmp_path / "ads").write_text(
        'MyType="Tape"\nName="a"\nFree=1\n\nMyType="Tape"\nName="b"\nFree=2\n'
    )
    pool.run("condor_advertise", "-multiple", "UPDATE_AD_GENERIC", ads)
    assert tapes() == "a 1\nb 2"
    ads.write_text('MyType = "Query"\nTargetType = "Tape"\nRequirements = TARGET.Free > 1\n')
    pool.run("condor_advertise", "INVALIDATE_ADS_GENERIC", ads)
    assert tapes() == "a 1"
    assert (
        "UPDATE_ALL is not a command" in pool.run("condor_advertise", "UPDATE_ALL", ads, check=False).stderr
    )


def test_a_job_set_is_counted_while_it_has_queued_jobs(start_pool, tmp_path):
    pool = start_pool("USE_JOBSETS = true")
    for name in ("First", "Second"):
        (tmp_path / name).write_text(JOB_SET.format(name=name))
        pool.run("htcondor", "jobset", "submit", tmp_path / name)
    assert pool.out("condor_q", "-hold", "-af", "JobSetId").split() == ["1", "1", "3", "3"]
    pool.run("condor_wait", "-wait", "60", "First.log")
    status = pool.run("htcondor", "jobset", "status", "First").stderr
    assert "0 jobs idle, 0 jobs running, 2 jobs held, and 2 jobs completed" in status
    assert "Job cluster 2 with 2 total jobs" in status
    pool.run("htcondor", "jobset", "remove", "First")
    assert pool.out("htcondor", "jobset", "list").split() == ["JOB_SET_NAME", "Second"]
