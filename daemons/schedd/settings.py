"""All that the schedd's core reads of the configuration, converted once."""

from roost.config import Config
from roost.config.access_lists import Access, GroupsOf, system_groups
from roost.config.advertised import advertised_settings
from roost.config.settings import policy, pool, records, schedd, starter
from roost.jobs.policy import JobPolicy
from roost.jobs.transforms import SubmitRules
from roost.matching.queues import Queues

from .mail.settings import MailSettings
from .requests.accounting import AccountingRules
from .storage.log_settings import LogSettings


class ScheddSettings:
    """The schedd's settings, parsed. An invalid one raises UserError."""

    jobs_per_slice = 500
    """How many jobs one step submits, changes or has made for one request."""
    commit_delay_s = 0.02
    """How long a run's start or end may wait for a commit that is due anyway."""
    keeps_reports = True
    """Whether to record the epoch history and the usage totals, which no decision reads."""

    def __init__(self, config: Config, groups_of: GroupsOf = system_groups) -> None:
        self._groups_of = groups_of
        self.read(config)

    def read(self, config: Config) -> None:
        """Read the settings again. All components share this object, so they see new values at once."""
        self.name = config[pool.SCHEDD_NAME]
        self.machine = config[pool.FULL_HOSTNAME]
        self.uid_domain = config[pool.UID_DOMAIN]
        self.timezone = config[pool.TIMEZONE]
        self.shared_pool = config[pool.SHARED_POOL]
        self.heartbeat_s = config[pool.HEARTBEAT_INTERVAL]
        self.max_jobs = config[schedd.MAX_JOBS_SUBMITTED]
        self.max_jobs_per_owner = config[schedd.MAX_JOBS_PER_OWNER]
        self.max_jobs_per_submission = config[schedd.MAX_JOBS_PER_SUBMISSION]
        self.max_running = config[schedd.MAX_JOBS_RUNNING]
        self.max_history = config[schedd.MAX_HISTORY_JOBS]
        self.use_job_sets = config[schedd.USE_JOBSETS]
        self.max_epochs = config[schedd.MAX_EPOCH_HISTORY_ADS]
        self.epoch_attributes = {
            kind: config[own if config.definition(own.name) or kind == "SPAWN" else schedd.TRANSFER_JOB_ATTRS]
            for kind, own in schedd.EPOCH_JOB_ATTRS.items()
        }
        self.delayed_attributes = config[starter.CHIRP_DELAYED_UPDATE_PREFIX]
        self.max_delayed_attributes = config[starter.CHIRP_DELAYED_UPDATE_MAX_ATTRS]
        self.start_local = config[schedd.START_LOCAL_UNIVERSE]
        self.start_scheduler = config[schedd.START_SCHEDULER_UNIVERSE]
        self.max_scheduler_jobs_per_owner = config[schedd.MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER]
        self.scheduler_cool_down_s = config[schedd.SCHEDULER_UNIVERSE_COOL_DOWN_DURATION]
        self.vacate_cool_down = config[policy.SYSTEM_ON_VACATE_COOL_DOWN]
        self.first_cluster = config[schedd.SCHEDD_CLUSTER_INITIAL_VALUE]
        self.advertised = advertised_settings(config, config[records.DAEMON_ATTRS["Scheduler"]])
        self.enable_ssh_to_job = config[schedd.SCHEDD_ENABLE_SSH_TO_JOB]
        self.machine_attrs = config[policy.SYSTEM_JOB_MACHINE_ATTRS]
        self.machine_attrs_history = config[policy.SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH]
        self.bad_node_failures = config[schedd.BAD_NODE_FAILURES]
        self.bad_node_s = config[schedd.BAD_NODE_SECONDS]
        self.max_releases = config[policy.SYSTEM_MAX_RELEASES]
        self.immutable_attributes = {name.lower() for name in config[schedd.IMMUTABLE_JOB_ATTRS]}
        self.protected_attributes = {name.lower() for name in config[schedd.PROTECTED_JOB_ATTRS]}
        if self.max_releases >= 0:
            self.protected_attributes.add("numholds")
        self.logs = LogSettings.from_config(config)
        self.mail = MailSettings(config)
        self.access = Access.from_config(config, self._groups_of)
        self.accounting = AccountingRules(config, self.access)
        self.policy = JobPolicy.from_config(config)
        self.rules = SubmitRules.from_config(config)
        self.queues = Queues.from_config(config, self._groups_of)
