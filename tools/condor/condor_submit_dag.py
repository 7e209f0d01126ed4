"""condor_submit_dag: check a DAG, and queue the job that runs it."""

from roost.base.errors import UserError
from roost.config import Config, load
from roost.dagman.settings import within_pool_limits
from roost.jobs.dag.options import THROTTLES, DagOptions
from roost.jobs.dag.submit_file import DagSubmitFile, prepare

from ..common.entry import command, warn
from ..common.options import VERSION_FLAG, Flag, Parser

RULE = "-" * 71
_SELECT_A_POOL = "Select a pool with CONDOR_CONFIG, and submit on its schedd's machine."

PARSER = Parser(
    "condor_submit_dag [options] DAG_FILE...",
    Flag("no_s|ubmit no-submit", help="Check the DAG and write its .condor.sub file, but do not submit it"),
    Flag("f|orce", help="Start afresh: overwrite an earlier run's files, and retire its rescue files"),
    Flag("up|date_submit", help="Overwrite only the .condor.sub file, keeping its -max options"),
    Flag("maxi|dle", "N", "Submit no more nodes while N jobs are idle or held (default 1000)"),
    Flag("maxj|obs", "N", "Have at most N nodes in the queue"),
    Flag("maxpr|e", "N", "Run at most N PRE scripts at once (default 20)"),
    Flag("maxpo|st", "N", "Run at most N POST scripts at once (default 20)"),
    Flag("maxh|old", "N", "Run at most N HOLD scripts at once (default 20)"),
    Flag("pr|iority", "N", "Add N to every node's priority"),
    Flag("bat|ch-name batch_name", "NAME", "The name under which condor_q shows the DAG"),
    Flag("a|ppend", "LINE", "Add a submit command to the DAG's own job"),
    Flag("insert_s|ub_file", "FILE", "Add a file of such commands"),
    Flag("con|fig", "FILE", "Read this configuration over the pool's"),
    Flag("us|edagdir", help="Run each DAG from the folder of its file"),
    Flag("o|utfile_dir", "FOLDER", "Write the .dagman.out file there"),
    Flag("loc|kfile", "FILE", "Use this lock file"),
    Flag("au|torescue", "0|1", "Whether to resume from the latest rescue file (default 1)"),
    Flag("dores|cuefrom", "N", "Resume from rescue file N, and retire later ones"),
    Flag("res|cuefile", "FILE", "Resume from this rescue file"),
    Flag("loa|d_save", "FILE", "Resume from a SAVE_POINT_FILE"),
    Flag("dorec|overy", help="Resume from the nodes log"),
    Flag("alw|aysrunpost", help="Run a POST script even if its node's PRE script fails"),
    Flag("donta|lwaysrunpost", help="Do not (the default)"),
    Flag("do_r|ecurse", help="Write the .condor.sub files of sub-DAGs now"),
    Flag("no_r|ecurse", help="Write each as its node starts (the default)"),
    Flag("im|port_env", help="Give DAGMan and its scripts the whole of this environment"),
    Flag("inc|lude_env", "NAMES", "Give them these variables of it, as in A,B"),
    Flag("insert_e|nv", "VARIABLES", "Give them these variables, as in A=1;B=2"),
    Flag("dag|man", "PROGRAM", "Run this in place of condor_dagman"),
    Flag("not|ification", "WHEN"),
    Flag("v|erbose"),
    Flag("de|bug", "LEVEL"),
    Flag("all|owversionmismatch"),
    Flag("sub|mitmethod", "0|1", "With 0, nodes' jobs have the JobSubmitMethod of condor_submit"),
    Flag("sup|press_notification", help="Submit the nodes with notification = never"),
    Flag("dont_|suppress_notification", help="Do not (the default)"),
    Flag("r|emote", "SCHEDD", refused=_SELECT_A_POOL),
    Flag("schedd-d|aemon-ad-file schedd-a|ddress-file", "FILE", refused=_SELECT_A_POOL),
    Flag("val|grind", refused="DAGMan is a Python program."),
    Flag("dum|prescue", refused="Check a DAG with -no_submit."),
    VERSION_FLAG,
    any_case=True,
)


def run(arguments: list[str]) -> int:
    given = PARSER.parse(arguments)
    if not given.words:
        raise PARSER.error("No DAG file was given.")
    options = DagOptions()
    for flag, values, _ in given:
        if flag not in ("", "no_submit"):
            options = options.updated(f"-{flag}", *values)
    config = load(subsystem="SUBMIT")
    try:
        prepared = prepare(given.words, options, config)
    except UserError as error:
        error.outcome = "The DAG was not submitted."
        raise
    prepared.warnings.extend(_lowered_throttles(options, config))
    if "no_submit" in given:
        advice = "-no_submit given, not submitting DAG to HTCondor. You can do this with:"
        _report(prepared, f'{advice}\n"condor_submit {prepared.path}"\n')
        return 0
    from roost.client.jobs.dags import submit_prepared
    from roost.client.pool import Pool

    with Pool(config) as pool:
        cluster = submit_prepared(pool, prepared)
    _report(prepared, f"Submitting job(s).\n1 job(s) submitted to cluster {cluster}.\n")
    return 0


def _lowered_throttles(options: DagOptions, config: Config) -> list[str]:
    asked = {name: value for name in THROTTLES if (value := getattr(options, name)) is not None}
    return [
        f"-{name.replace('_', '')} {asked[name]} is above the pool's limit, so the DAG gets {granted}."
        for name, granted in within_pool_limits(asked, config).items()
        if granted != asked[name]
    ]


def _report(prepared: DagSubmitFile, outcome: str) -> None:
    files = prepared.files
    rows = {
        "File for submitting this DAG to HTCondor": files.description,
        "Log of DAGMan debugging messages": files.debug_log,
        "Log of HTCondor library output": files.output,
        "Log of HTCondor library error messages": files.error,
        "Log of the life of condor_dagman itself": files.dagman_log,
    }
    print(f"\nRunning rescue DAG {prepared.rescue_number}" if prepared.rescue_number else "")
    print(
        RULE,
        *(f"{label:<51}: {path}" for label, path in rows.items()),
        "",
        outcome + RULE,
        sep="\n",
        flush=True,
    )
    warn(prepared.warnings)


main = command(run)
