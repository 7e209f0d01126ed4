"""The one table of submit commands, which also generates docs/reference/compatibility.md.

A command with a `kind` only copies its value to its attribute; a rule in rules/ reads each of the others.
A command may be written under its attribute's name too, as in `RequestMemory = 300`.
"""

from typing import NamedTuple

WORKS = "working"
NO_EFFECT = "accepted, with no effect"
WARNS = "accepted with a warning, and no effect"
REFUSED = "refused"

TRUE_BY_DEFAULT = ("runasowner",)
"""Ignored attributes that cause a warning when they are false. All others cause it when they are set."""


class Command(NamedTuple):
    """One submit command. Unless it simply works, `note` tells users what happens and what to do instead."""

    name: str
    attribute: str
    kind: str
    aliases: tuple[str, ...]
    support: str
    note: str


def _group(support: str, note: str, *rows: str) -> list[Command]:
    """Each row is `name|alias|... [Attribute [kind]]`."""
    commands = []
    for row in rows:
        names, attribute, kind = [*row.split(), "", ""][:3]
        name, *aliases = names.split("|")
        commands.append(Command(name, attribute, kind, tuple(aliases), support, note))
    return commands


def _listed(support: str, note: str, names: str) -> list[Command]:
    return _group(support, note, *names.split())


def _works(*rows: str) -> list[Command]:
    return _group(WORKS, "", *rows)


_PROGRAM = _works(
    "universe JobUniverse",
    "executable Cmd",
    "shell",
    "arguments Args",
    "environment",
    "env",
    "getenv|get_env",
    "initialdir|initial_dir|job_iwd Iwd",
    "kill_sig KillSig",
    "remove_kill_sig RemoveKillSig",
    "hold_kill_sig HoldKillSig",
    "kill_sig_timeout KillSigTimeout integer",
    "job_max_vacate_time JobMaxVacateTime expression",
    "coresize|core_size CoreSize integer",
    "stack_size StackSize expression",
    "remote_initialdir RemoteIwd text",
)
_LABELS = _works(
    "batch_name JobBatchName name",
    "batch_id JobBatchId name",
    "jobset JobSetName name",
    "description JobDescription text",
    "project_name ProjectName text",
    "dag_node_name DAGNodeName text",
    "dagman_job_id DAGManJobId count",
)
_FILES = _works(
    "input|stdin",
    "output|stdout",
    "error|stderr",
    "transfer_input TransferIn",
    "transfer_output TransferOut",
    "transfer_error TransferErr",
    "stream_output StreamOut",
    "stream_error StreamErr",
    "should_transfer_files ShouldTransferFiles",
    "when_to_transfer_output WhenToTransferOutput",
    "transfer_executable TransferExecutable",
    "transfer_input_files|transferinputfiles",
    "public_input_files",
    "transfer_common_input",
    "transfer_output_files|transferoutputfiles",
    "transfer_output_remaps TransferOutputRemaps",
    "skip_if_dataflow SkipIfDataflow boolean",
    "transfer_checkpoint_files TransferCheckpoint text",
    "checkpoint_exit_code SuccessCheckpointExitCode integer",
    "preserve_relative_paths PreserveRelativePaths boolean",
    "max_transfer_input_mb MaxTransferInputMB expression",
    "max_transfer_output_mb MaxTransferOutputMB expression",
    "output_directory OutputDirectory path",
    "output_destination OutputDestination text",
    "erase_output_and_error_on_restart EraseOutputAndErrorOnRestart boolean",
    "skip_filechecks",
    "transfer_plugins TransferPlugins",
    "aws_access_key_id_file|s3_access_key_id_file|gs_access_key_id_file",
    "aws_secret_access_key_file|s3_secret_access_key_file|gs_secret_access_key_file",
    "aws_region AWSRegion text",
    "x509userproxy",
    "use_x509userproxy",
    "scitokens_file ScitokensFile",
    "use_scitokens|use_scitoken",
)
_LOGS = _works(
    "notification JobNotification",
    "notify_user NotifyUser text",
    "email_attributes EmailAttributes list",
    "log UserLog log",
    "log_xml UserLogUseXML boolean",
    "dagman_log DAGManNodesLog log",
    "submit_event_notes SubmitEventNotes text",
    "submit_event_user_notes SubmitEventUserNotes text",
    "job_ad_information_attrs JobAdInformationAttrs text",
)
_MATCHING = _works(
    "requirements",
    "rank|preferences",
    "request_cpus RequestCpus",
    "request_memory RequestMemory",
    "request_disk RequestDisk",
    "request_gpus RequestGPUs",
    "request_<name>",
    "require_gpus RequireGPUs",
    "gpus_minimum_capability GPUsMinCapability",
    "gpus_maximum_capability GPUsMaxCapability",
    "gpus_minimum_memory GPUsMinMemory",
    "gpus_minimum_runtime GPUsMinRuntime",
    "cuda_version CUDAVersion",
    "retry_request_memory",
    "retry_request_memory_increase",
    "retry_request_memory_max",
    "retry_request_disk",
    "image_size ImageSize",
    "disk_usage DiskUsage",
    "job_machine_attrs JobMachineAttrs text",
    "job_machine_attrs_history_length JobMachineAttrsHistoryLength count",
    "match_list_length LastMatchListLength integer",
)
_SCHEDULING = _works(
    "queue",
    "hold",
    "priority|prio JobPrio integer",
    "nice_user NiceUser",
    "accounting_group AccountingGroup",
    "accounting_group_user AcctGroupUser",
    "concurrency_limits",
    "concurrency_limits_expr",
    "max_materialize JobMaterializeLimit integer",
    "max_idle|materialize_max_idle JobMaterializeMaxIdle integer",
    "deferral_time DeferralTime",
    "deferral_window DeferralWindow",
    "cron_window|cronwindow",
    "cron_minute CronMinute text",
    "cron_hour CronHour text",
    "cron_day_of_month CronDayOfMonth text",
    "cron_month CronMonth text",
    "cron_day_of_week CronDayOfWeek text",
    "job_lease_duration JobLeaseDuration expression",
    "max_job_retirement_time MaxJobRetirementTime expression",
)
_POLICY = _works(
    "max_retries JobMaxRetries",
    "retry_until",
    "success_exit_code JobSuccessExitCode",
    "on_exit_remove OnExitRemove",
    "on_exit_hold OnExitHold expression",
    "on_exit_hold_reason OnExitHoldReason expression",
    "on_exit_hold_subcode OnExitHoldSubCode expression",
    "periodic_hold PeriodicHold expression",
    "periodic_hold_reason PeriodicHoldReason expression",
    "periodic_hold_subcode PeriodicHoldSubCode expression",
    "periodic_release PeriodicRelease expression",
    "periodic_remove PeriodicRemove expression",
    "periodic_vacate PeriodicVacate expression",
    "allowed_job_duration AllowedJobDuration expression",
    "allowed_execute_duration AllowedExecuteDuration expression",
    "leave_in_queue LeaveJobInQueue expression",
    "noop_job IsNoopJob expression",
    "noop_job_exit_code NoopJobExitCode expression",
    "noop_job_exit_signal NoopJobExitSignal expression",
)
_CONTAINERS = [
    *_works(
        "container_image ContainerImage",
        "docker_image DockerImage",
        "transfer_container TransferContainer boolean",
        "container_target_dir ContainerTargetDir name",
        "docker_network_type DockerNetworkType text",
        "docker_pull_policy DockerPullPolicy text",
        "docker_override_entrypoint DockerOverrideEntrypoint boolean",
    ),
    *_group(WORKS, "Only in a container.", "mount_under_scratch MountUnderScratch name"),
    *_group(
        NO_EFFECT, "A node keeps the images that it is sent.", "container_is_common ContainerIsCommon boolean"
    ),
    *_group(
        WARNS,
        "No port is published. Use docker_network_type = host.",
        "container_service_names ContainerServiceNames text",
        "<service>_container_port",
        "<service>_hostport",
    ),
    *_group(
        WARNS,
        "No login is sent with a job. Send a private image as a .sif file.",
        "docker_send_credentials DockerSendCredentials boolean",
    ),
]
_ROOST = [
    *_group(WORKS, "Roost's own.", "start_after StartAfter", "depends_on DependsOn"),
    *_group(WORKS, "Names one of the pool's queues.", "batch_queue BatchQueue name"),
]
_WITHOUT_EFFECT = [
    *_group(
        NO_EFFECT,
        "It only tunes HTCondor's own machinery.",
        "keep_claim_idle KeepClaimIdle expression",
        "allow_arguments_v1",
        "allow_environment_v1",
        "rendezvousdir",
        "starter_debug JobStarterDebug name",
        "buffer_size",
        "buffer_block_size",
        "buffer_files",
    ),
    *_group(
        WARNS, "The executable is read when the job starts, unless you submit with -spool.", "copy_to_spool"
    ),
    *_group(
        WARNS,
        "There is no starter. `roost why` tells what became of a run.",
        "starter_log JobStarterLog path",
    ),
    *_group(WARNS, "The input is sent before the job starts.", "stream_input StreamIn"),
    *_group(NO_EFFECT, "It is for Windows.", "load_profile LoadProfile boolean"),
    *_group(WARNS, "The pool decides which account runs a job.", "run_as_owner RunAsOwner boolean"),
    *_group(
        WARNS,
        "Files cross the network as all else does: over TLS, where the pool uses it.",
        "encrypt_input_files EncryptInputFiles text",
        "encrypt_output_files EncryptOutputFiles text",
    ),
    *_group(
        NO_EFFECT,
        "It would only save the work of encryption.",
        "dont_encrypt_input_files DontEncryptInputFiles text",
        "dont_encrypt_output_files DontEncryptOutputFiles text",
    ),
    *_group(
        NO_EFFECT,
        "A deferred job takes no slot ahead of its time.",
        "deferral_prep_time DeferralPrepTime",
        "cron_prep_time|cronpreptime",
    ),
    *_group(
        WARNS,
        "Use job_ad_information_attrs.",
        "ulog_execute_attrs UserLogExecuteEventAttrs text",
        "submit_event_notes_attrs SubmitEventNotesAttrs text",
    ),
    *_group(
        WARNS,
        "To pace jobs, use max_materialize or concurrency_limits.",
        "next_job_start_delay NextJobStartDelay expression",
    ),
    *_group(
        WARNS,
        "Use remove_kill_sig and job_max_vacate_time.",
        "want_graceful_removal WantGracefulRemoval expression",
    ),
    *_works(
        "manifest ManifestDesired boolean",
        "manifest_dir ManifestDir text",
        "want_io_proxy WantIOProxy boolean",
    ),
    *_group(
        NO_EFFECT, "Jobs always have their node's network.", "want_job_networking WantJobNetworking boolean"
    ),
    *_group(WARNS, "Jobs have their account's own group.", "primary_unix_group PrimaryUnixGroup text"),
    *_listed(
        WARNS,
        "No debugger is started beside the job.",
        """tool_daemon_cmd tool_daemon_args tool_daemon_arguments tool_daemon_input tool_daemon_output
        tool_daemon_error suspend_job_at_exec""",
    ),
    *_listed(
        WARNS,
        "Use transfer_input_files and transfer_output_remaps.",
        "append_files compress_files fetch_files file_remaps local_files",
    ),
    *_listed(WARNS, "An interactive job runs only its shell.", "interactive_executable interactive_args"),
    *_group(WARNS, "Use on_exit_remove.", "exit_requirements"),
    *_group(WARNS, "Use retry_request_memory or periodic_release.", "on_evict_checks"),
    *_group(
        WARNS,
        "Checkpoints are kept on the submit machine.",
        "checkpoint_destination CheckpointDestination text",
    ),
    *_listed(
        WARNS,
        "Roost has no credential service, so the job gets no token from one and no _CONDOR_CREDS. Send a "
        "token with scitokens_file, or rehearse the job's URLs with FILETRANSFER_URL_MAP.",
        "use_oauth_services|use_oauth_service <service>_oauth_permissions <service>_oauth_resource",
    ),
]
_OTHER_UNIVERSES = [
    *_listed(
        WARNS,
        "It is for the grid universe, which Roost lacks.",
        """grid_resource arc_application arc_data_staging arc_resources arc_rte azure_admin_key
        azure_admin_username azure_auth_file azure_image azure_location azure_size
        batch_extra_submit_args batch_project batch_runtime cloud_label_names cloud_label_<name>
        delegate_job_gsi_credentials_lifetime ec2_access_key_id ec2_ami_id ec2_availability_zone
        ec2_block_device_mapping ec2_ebs_volumes ec2_elastic_ip ec2_iam_profile_arn ec2_iam_profile_name
        ec2_instance_type ec2_keypair ec2_keypair_file ec2_parameter_names ec2_parameter_<name>
        ec2_secret_access_key ec2_security_groups ec2_security_ids ec2_spot_price ec2_tag_names
        ec2_tag_<name> wantnametag ec2_user_data ec2_user_data_file ec2_vpc_ip ec2_vpc_subnet
        gce_account gce_auth_file gce_image gce_json_file gce_machine_type gce_metadata
        gce_metadata_file gce_preemptible""",
    ),
    *_listed(
        WARNS,
        "It is for the vm universe, which Roost lacks.",
        """vm_checkpoint vm_disk vm_macaddr vm_memory vm_networking vm_networking_type vm_no_output_vm
        vm_type vm_vcpus vm_vnc xen_initrd xen_kernel xen_kernel_params xen_root""",
    ),
    *_group(
        WARNS,
        "It is for the java universe, which Roost lacks.",
        "jar_files",
        "java_vm_args|java_vm_arguments",
    ),
    *_group(
        WARNS,
        "It is for the parallel universe. For cores on one node, use request_cpus.",
        "machine_count|node_count",
        "parallel_script_shadow",
        "parallel_script_starter",
    ),
]
_REFUSED = [
    *_group(REFUSED, "Put the node's EXECUTE folder on an encrypted disk.", "encrypt_execute_directory"),
    *_group(REFUSED, "Write `arguments` or `environment` in double quotes.", "arguments2", "environment2"),
]

COMMANDS = [
    *_PROGRAM,
    *_LABELS,
    *_FILES,
    *_LOGS,
    *_MATCHING,
    *_SCHEDULING,
    *_POLICY,
    *_CONTAINERS,
    *_ROOST,
    *_WITHOUT_EFFECT,
    *_OTHER_UNIVERSES,
    *_REFUSED,
]
BY_NAME = {
    name: command
    for command in COMMANDS
    for name in (command.name, *command.aliases, command.attribute.lower())
    if name and "<" not in name
}
"""The commands under every lower-case name that a submit file may use."""
_SUFFIXES = {
    command.name.partition(">")[2]: command for command in COMMANDS if command.name.startswith("<service>")
}
_PREFIXES = {
    command.name.partition("<")[0]: command for command in COMMANDS if command.name.endswith("<name>")
}


def find_command(key: str) -> Command | None:
    """The command, or the family of commands, that a lower-case name belongs to."""
    if key in BY_NAME or "." in key:
        return BY_NAME.get(key)
    for prefix, command in _PREFIXES.items():
        if key.startswith(prefix):
            return command
    # A handle may follow, as in box_oauth_permissions_public.
    return next((command for suffix, command in _SUFFIXES.items() if f"{suffix}_" in f"{key}_"), None)
