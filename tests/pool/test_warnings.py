"""What Roost does not apply is never ignored in silence, by whichever way it comes."""


def test_an_ignored_attribute_is_warned_of_by_submit_and_qedit(pool):
    pool.write("job.sub", 'executable = /bin/true\nhold = true\n+ToolDaemonCmd = "setup"\nqueue 3\n')
    assert pool.run("condor_submit", "job.sub").stderr.count("ToolDaemonCmd has no effect") == 1
    assert (
        "FlockTo has no effect" in pool.run("condor_qedit", "-constraint", "true", "FlockTo", '"end"').stderr
    )
    assert pool.run("condor_qedit", "-constraint", "true", "SpoolOnEvict", "false").stderr == ""


def test_a_security_setting_that_is_not_applied_stops_up_and_reconfig(start_pool):
    pool = start_pool(nodes={"ash": "# The node.\n"}, up=False)
    node = pool.folder / "nodes" / "ash.conf"
    cause = "ash.conf:1: NAMED_CHROOT = /data is not applied"

    node.write_text("NAMED_CHROOT = /data")
    refused = pool.up(check=False)
    assert (refused.returncode, cause in refused.stderr, pool.pids()) == (1, True, {})

    node.write_text("SEC_DEFAULT_AUTHENTICATION = REQUIRED")
    pool.up()
    node.write_text("NAMED_CHROOT = /data")
    refused = pool.run("condor_reconfig", check=False)
    assert (refused.returncode, cause in refused.stderr) == (1, True)
