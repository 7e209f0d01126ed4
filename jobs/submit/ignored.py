"""Job attributes that HTCondor acts on and Roost does not, for a warning wherever a user sets one."""

from collections.abc import Iterator, Mapping

from roost.classads import UNDEFINED, Expr

from .commands import COMMANDS, REFUSED, TRUE_BY_DEFAULT, WARNS

WITHOUT_COMMAND = {
    "Run that program from the job's own script, or as a DAG node's PRE or POST script.": (
        "ToolDaemonCmd ToolDaemonArgs ToolDaemonArguments SuspendJobAtExec"
    ),
    "Use container_image.": "RequestedChroot",
    "A container sees /cvmfs if its node has it.": "SingularityBindCVMFS",
    "The job runs as one program on one node of this pool.": (
        "GridResource FlockTo WantParallelScheduling WantParallelSchedulingGroups ParallelShutdownPolicy"
        " JarFiles JavaVMArgs JavaVMArguments JobVMType"
    ),
    "Roost has no credential service. Use scitokens_file.": "OAuthServicesNeeded SendCredential",
    "The job's files have only their usual permissions to protect them.": (
        "EncryptExecuteDirectory LimitDirectoryAccess"
    ),
    "Use priority.": "PreJobPrio1 PreJobPrio2 PostJobPrio1 PostJobPrio2",
    "Use checkpoint_exit_code, or when_to_transfer_output = ON_EXIT_OR_EVICT.": (
        "WantCheckpointSignal CheckpointSig SpoolOnEvict"
    ),
    "Use transfer_input_files, preserve_relative_paths and transfer_output_remaps.": (
        "CommonInputCatalogs TransferInputRemaps FileRemaps PreserveRelativeExecutable"
    ),
    "Use retry_request_memory or periodic_release.": "OnEvictChecks TransformOnEvict",
    "Use max_materialize, max_idle or hold.": "JobMaterializeConstraint JobMaterializePaused",
    "No slot is kept for one user.": "IsOCUHolder OCUWanted OCUWilling",
    "No such file is written.": (
        "StarterUserLog DropJobAdInSandbox WantCompletionVisaFromSchedD WantExecutionVisaFromStarter"
    ),
}
"""Ignored attributes, keyed by the warning's advice. Those of submit commands are in commands.py."""

_NOTES = {name.lower(): note for note, names in WITHOUT_COMMAND.items() for name in names.split()} | {
    command.attribute.lower(): command.note for command in COMMANDS if command.support in (WARNS, REFUSED)
}


def is_ignored(attribute: str) -> bool:
    return attribute.lower() in _NOTES


def ignored_attributes(values: Mapping[str, object]) -> Iterator[str]:
    """A warning for each of these attributes whose value asks for something that will not happen."""
    for name, value in values.items():
        if is_ignored(name):
            usual = (True,) if name.lower() in TRUE_BY_DEFAULT else (False, 0)
            if Expr.of(value) not in map(Expr.of, (UNDEFINED, "", *usual)):
                yield f"{name} has no effect in Roost. {_NOTES[name.lower()]}"
