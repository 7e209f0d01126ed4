"""The text of nodes logs, in the layouts of HTCondor and of Roost 0.1."""

NO_JOB = 2147483647


def event(code, cluster, proc, body):
    return f"{code:03d} ({cluster:03d}.{proc:03d}.000) 2027-01-02 09:00:00 {body}\n...\n"


def submitted(cluster, node, proc=0):
    return event(0, cluster, proc, f"Job submitted from host: <127.0.0.1:9618?noUDP>\n    DAG Node: {node}")


def terminated(cluster, status=0, proc=0):
    return event(5, cluster, proc, f"Job terminated.\n\t(1) Normal termination (return value {status})")


def aborted(cluster):
    return event(9, cluster, 0, "Job was aborted.\n\tvia condor_rm (by user ann)")


def post_script(cluster, node, status):
    body = f"POST Script terminated.\n\t(1) Normal termination (return value {status})\n    DAG Node: {node}"
    return event(16, cluster, 0, body)


def pre_skip(node):
    return event(34, 0, NO_JOB, f"PRE script return value is PRE_SKIP value\n    DAG Node: {node}")


def factory_opened(cluster):
    return event(35, cluster, -1, "Cluster submitted from host: <127.0.0.1:9618?noUDP>")


def factory_closed(cluster, state):
    return event(36, cluster, -1, f"Cluster removed\n\tMaterialized 1 jobs from 1 items.\t{state}")


def of_version_0_1(run, first, gated):
    """The node "first" has succeeded, and "gated" is on its second try."""
    return "".join(
        [
            event(8, 0, 0, f"DAGMan log format 2 for job {run}"),
            event(8, first, 0, "DAGMan node first try 0 has 1 job(s)"),
            submitted(first, "first"),
            terminated(first),
            event(8, first, 0, "DAGMan node first try 0 succeeded with status 0"),
            event(8, 0, 0, "DAGMan node gated try 0 is retried with status 1"),
            event(8, gated, 0, "DAGMan node gated try 1 has 1 job(s)"),
            submitted(gated, "gated"),
        ]
    )
