"""The requests that each daemon serves.

Only daemons import this module, so a command loads just the kinds of message that it sends.
"""

from .grow import QueryWorkload
from .job_sessions import OpenSession, SessionInput
from .matchmaking import QueryNodeAds
from .requests import (
    Act,
    AdvertiseAds,
    AwaitLogs,
    CouldRun,
    Drain,
    Edit,
    Explain,
    InvalidateAds,
    NewClusters,
    PauseQueue,
    Peek,
    QueryAds,
    QueryAttempts,
    QueryClock,
    QueryHistory,
    QueryJobs,
    QueryPriorities,
    QueryQueuePosition,
    QueryQueues,
    SetClock,
    SetPriority,
    Submit,
    Subscribe,
    Summarize,
)
from .usage import QueryUsage, QueryUsageOverTime

ScheddRequest = (
    NewClusters
    | Submit
    | QueryJobs
    | Summarize
    | QueryHistory
    | QueryUsage
    | QueryUsageOverTime
    | Act
    | Edit
    | Subscribe
    | AwaitLogs
    | Explain
    | QueryAttempts
    | Peek
    | OpenSession
    | SessionInput
    | QueryQueues
    | PauseQueue
    | QueryWorkload
)
CollectorRequest = (
    QueryNodeAds | QueryAds | AdvertiseAds | InvalidateAds | CouldRun | Drain | QueryClock | SetClock
)
NegotiatorRequest = QueryPriorities | SetPriority | QueryQueuePosition
