"""The queue and the history, in one SQLite file. A commit that returns is on disk."""

import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, lru_cache, partial
from heapq import merge
from itertools import groupby
from typing import NamedTuple

from msgspec import msgpack

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.jobs.epochs import ALL_TYPES, EPOCH
from roost.jobs.status import ENDED_MARK, MATERIALIZE_LIMITS
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from .history_columns import SCHEMA as COLUMNS_SCHEMA
from .history_columns import HistoryColumns, Record
from .history_prefilter import HistoryPrefilter
from .job_usage import JobUsage, job_usage
from .records import (
    MAX_SERIAL,
    SHARED_PART,
    ChangeRecord,
    ClusterRecord,
    Commit,
    Counters,
    FactoryRecord,
    Grant,
    HistoryEntry,
    JobRecord,
    LogBatch,
    Notice,
    Snapshot,
)
from .usage_tables import SCHEMA as USAGE_SCHEMA
from .usage_tables import UsageTables

COUNTING_BATCH_SIZE = 20_000
MAX_BLOCK_BYTES = 64 << 20
MAX_NAMES_BY_INDEX = 1000
MAX_NAMES_PREFILTERED = 10
"""Each id or owner costs a prefiltered search a query for every block."""

_CHECKPOINT_PAGES = 1000
"""SQLite's default."""
_PROC_BITS = 32
_LAST_PROC = (1 << _PROC_BITS) - 1
_INDEXES = f"""
CREATE INDEX {{0}}_by_id ON {{0}} (id);
CREATE INDEX {{0}}_by_cluster ON {{0}} (id >> {_PROC_BITS});
CREATE INDEX {{0}}_by_owner ON {{0}} (owner);
"""
_FORMAT_1 = f"""
CREATE TABLE counters (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE grants (cluster INTEGER PRIMARY KEY, owner TEXT NOT NULL, used INTEGER NOT NULL);
CREATE TABLE clusters (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE jobs (id INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE history (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL, owner TEXT NOT NULL, succeeded INTEGER NOT NULL,
    record BLOB NOT NULL
);
{_INDEXES.format("history")}
CREATE TABLE log_batches (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
"""
# In format 1, a job's record ended with whether the job was dormant. C3 is msgpack's true.
_FORMAT_2 = f"""
CREATE TABLE epochs (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL, owner TEXT NOT NULL, type TEXT NOT NULL,
    record BLOB NOT NULL
);
{_INDEXES.format("epochs")}
{USAGE_SCHEMA}
CREATE TABLE notices (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE factories (cluster INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE recipes (id INTEGER PRIMARY KEY, part BLOB NOT NULL);
CREATE TABLE changes (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
INSERT INTO factories SELECT id, factory_record(record, first_dormant) AS factory
    FROM clusters JOIN (
        SELECT id >> {_PROC_BITS} AS cluster, min(iif(substr(record, -1) = x'C3', id, NULL)) AS first_dormant
        FROM jobs GROUP BY cluster
    ) ON id = cluster WHERE factory NOT NULL;
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)
"""What each format adds to the one before. A new store goes through them all."""
FORMAT_VERSION = len(_MIGRATIONS)
_OUTCOMES = "CREATE TABLE IF NOT EXISTS outcomes (id INTEGER PRIMARY KEY, succeeded INTEGER NOT NULL)"
"""A store may lack this table, since the schedd fills it from the history when it starts."""

_Row = tuple[int, int, bytes, bool]

_encode = msgpack.Encoder().encode
_decode_job = msgpack.Decoder(JobRecord).decode
_decode_cluster = msgpack.Decoder(ClusterRecord).decode


class _Search(NamedTuple):
    lookups: list[tuple[str, object]]
    forwards: bool
    epoch_types: Sequence[str]


def _key(job: JobId) -> int:
    return job.cluster << _PROC_BITS | job.proc


def _job_id(key: int) -> JobId:
    return JobId(key >> _PROC_BITS, key & _LAST_PROC)


def _bounds(cluster: int) -> dict[str, int]:
    """The first and last keys that its jobs can have."""
    return {"first": _key(JobId(cluster, 0)), "last": _key(JobId(cluster, _LAST_PROC))}


def _factory_record(cluster: bytes, first_dormant: int | None) -> bytes | None:
    """For the migration to format 2: the factory of a cluster, if it has one. All its jobs are made."""
    stored = _decode_cluster(cluster)
    if {name.lower() for name in stored.ad}.isdisjoint(name.lower() for name in MATERIALIZE_LIMITS):
        return None
    return _encode(FactoryRecord(stored.size if first_dormant is None else _job_id(first_dormant).proc))


def _lookups(selection: Selection) -> list[tuple[str, object]]:
    """Conditions on the history, each with its value, that together find all that is named."""
    lookups: list[tuple[str, object]] = [("owner = ?", name.partition("@")[0]) for name in selection.owners]
    lookups += [
        (f"id >> {_PROC_BITS} = ?", job.cluster) if job.proc == WHOLE_CLUSTER else ("id = ?", _key(job))
        for job in selection.ids
    ]
    return lookups if 0 < len(lookups) <= MAX_NAMES_BY_INDEX else [("?", True)]


def check_format(path: str) -> None:
    """Refuse a store that a later release wrote, without changing a byte of it."""
    try:
        with open(path, "rb") as file:
            header = file.read(64)
    except FileNotFoundError:
        return
    if header and not header.startswith(b"SQLite format 3\0"):
        raise _unusable(path, "it is not an SQLite database")
    _require_known(path, int.from_bytes(header[60:64]))  # Where SQLite keeps user_version.


def _unusable(path: str, cause: object) -> UserError:
    return UserError(
        f"{path} cannot be used: {cause}.",
        outcome="The queue and the history are untouched.",
        hint="Close any program that has it open. If it is damaged, restore it or move it away.",
    )


def _require_known(path: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} is in format {version}, and this Roost reads formats up to {FORMAT_VERSION}.",
            outcome="The queue and the history are untouched.",
            hint="Upgrade Roost, or use another --dir.",
        )


class QueueStore:
    """The SQLite database of the job queue, the histories and the unwritten user log events."""

    def __init__(self, path: str, max_history: int, max_epochs: int | None = None) -> None:
        """Without `max_epochs`, the epoch history is as long as the history."""
        check_format(path)
        self.max_history = max_history
        self.max_epochs = max_epochs or max_history
        self.cluster = lru_cache(maxsize=256)(self._read_cluster)
        try:
            self._db = sqlite3.connect(path)
            self.usage = UsageTables(self._db)
            self.columns = {
                table: HistoryColumns(self._db, table, partial(self._records, table))
                for table in ("history", "epochs")
            }
            self._prepare(path)
        except sqlite3.DatabaseError as error:
            raise _unusable(path, error) from None

    def _prepare(self, path: str) -> None:
        # Keeps a second schedd out, and spares each transaction its file locks.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        _require_known(path, version)
        self._db.create_function("factory_record", 2, _factory_record)
        if steps := "".join(_MIGRATIONS[version:]):
            self._db.executescript(f"BEGIN; {steps} PRAGMA user_version = {FORMAT_VERSION};")
            if version < 2:
                self.usage.add(self._usage_of_ended(self._db.execute("SELECT id, record FROM jobs")))
                self._db.execute("CREATE TABLE uncounted AS SELECT max(serial) AS last FROM history")
            self._db.commit()
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216"
        )
        self._db.execute(_OUTCOMES)
        self._db.execute(COLUMNS_SCHEMA)
        self._count_old_history()
        for columns in self.columns.values():
            columns.catch_up()

    def _count_old_history(self) -> None:
        """Add to the totals the history from before they were kept. An interrupted start resumes this."""
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'uncounted'").fetchone():
            return
        query = "SELECT serial, id, record FROM history WHERE serial <= (SELECT last FROM uncounted)"
        while rows := self._db.execute(f"{query} ORDER BY 1 DESC LIMIT {COUNTING_BATCH_SIZE}").fetchall():
            with self._db:
                self.usage.add(self._usage_of_ended(row[1:] for row in rows))
                self._db.execute("UPDATE uncounted SET last = ?", (rows[-1][0] - 1,))
        self._db.execute("DROP TABLE uncounted")

    def _usage_of_ended(self, jobs: Iterable[tuple[int, bytes]]) -> Iterator[JobUsage]:
        shared = lru_cache(maxsize=256)(lambda cluster: ClassAd.from_wire(self.cluster(cluster).ad))
        for key, record in jobs:
            if ENDED_MARK in (job := _decode_job(record)).ad:
                yield job_usage(ClassAd.from_wire(job.ad, shared(key >> _PROC_BITS)), job.attempts)

    def freeze_file(self, frozen: bool) -> None:
        """While frozen, the file holds the store as it is now, and commits go only to the write-ahead log."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)" if frozen else "PRAGMA wal_checkpoint")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {0 if frozen else _CHECKPOINT_PAGES}")

    def close(self) -> None:
        self._db.close()

    def load(self) -> Snapshot:
        query = self._db.execute
        counters = [msgpack.decode(row[0], type=Counters) for row in query("SELECT record FROM counters")]
        begun = f"SELECT id >> {_PROC_BITS} FROM jobs UNION SELECT id >> {_PROC_BITS} FROM recipes"
        queued = query(f"SELECT id, record FROM clusters WHERE id IN ({begun})")
        clusters = {cluster: _decode_cluster(record) for cluster, record in queued}
        jobs = query("SELECT * FROM jobs ORDER BY id")
        factories, changes = query("SELECT * FROM factories"), query("SELECT * FROM changes ORDER BY 1")
        return Snapshot(
            counters[0] if counters else Counters(),
            [Grant(cluster, owner, bool(used)) for cluster, owner, used in query("SELECT * FROM grants")],
            clusters,
            ((_job_id(key), _decode_job(record)) for key, record in jobs if key >> _PROC_BITS in clusters),
            [msgpack.decode(row[1], type=LogBatch) for row in query("SELECT * FROM log_batches ORDER BY 1")],
            [cluster for (cluster,) in query(f"SELECT DISTINCT id >> {_PROC_BITS} FROM outcomes")],
            {cluster: msgpack.decode(record, type=FactoryRecord) for cluster, record in factories},
            [(number, msgpack.decode(record, type=ChangeRecord)) for number, record in changes],
            [cluster for (cluster,) in query(begun) if cluster not in clusters],
            [msgpack.decode(row[1], type=Notice) for row in query("SELECT * FROM notices ORDER BY 1")],
        )

    def recipe(self, job: JobId) -> tuple[bytes, bytes]:
        """The shared part of a cluster's recipe, and the part that has this job. A missing one is empty."""
        query = "SELECT part FROM recipes WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
        shared, part = (
            self._db.execute(query, (_key(JobId(job.cluster, 0)), _key(last))).fetchone() or [b""]
            for last in (JobId(job.cluster, SHARED_PART), job)
        )
        return shared[0], part[0]

    def commit(self, change: Commit) -> None:
        abandoned = [(_key(JobId(each, 0)), _key(JobId(each, _LAST_PROC))) for each in change.abandoned]
        statements: dict[str, Sequence[Sequence[object] | dict[str, int]]] = {
            "REPLACE INTO counters VALUES (1, ?)": [(_encode(change.counters),)] if change.counters else [],
            "REPLACE INTO grants VALUES (?, ?, ?)": change.grants,
            "DELETE FROM grants WHERE cluster = ?": [(cluster,) for cluster in change.expired_grants],
            "DELETE FROM jobs WHERE id BETWEEN ? AND ?": abandoned,
            "DELETE FROM recipes WHERE id BETWEEN ? AND ?": abandoned,
            "INSERT INTO clusters VALUES (?, ?)": [(key, _encode(record)) for key, record in change.clusters],
            "REPLACE INTO jobs VALUES (?, ?)": [(_key(job), _encode(record)) for job, record in change.jobs],
            "DELETE FROM jobs WHERE id = ?": [(_key(departure.id),) for departure in change.departures],
            "REPLACE INTO factories VALUES (?, ?)": [
                (cluster, _encode(record)) for cluster, record in change.factories if record
            ],
            "DELETE FROM factories WHERE cluster = ?": [
                (cluster,) for cluster, record in change.factories if not record
            ],
            "INSERT INTO recipes VALUES (?, ?)": [(_key(job), part) for job, part in change.recipes],
            "DELETE FROM jobs WHERE id BETWEEN :first AND :last": [
                _bounds(job.cluster) | {"first": _key(job)} for job in change.discarded
            ],
            "DELETE FROM recipes WHERE id BETWEEN :first AND :last": [
                _bounds(job.cluster) for job in change.discarded
            ],
            "INSERT INTO changes VALUES (?, ?)": [(key, _encode(record)) for key, record in change.changes],
            "DELETE FROM changes WHERE number = ?": [(number,) for number in change.finished_changes],
            "INSERT INTO history VALUES (NULL, ?, ?, ?, ?)": [
                (_key(job), owner, succeeded, _encode(record))
                for job, owner, succeeded, record in change.departures
            ],
            "INSERT INTO epochs VALUES (NULL, ?, ?, ?, ?)": [
                (_key(job), owner, kind, _encode(JobRecord(ad))) for job, owner, kind, ad in change.epochs
            ],
            "REPLACE INTO outcomes VALUES (?, ?)": [
                (_key(job), succeeded) for job, succeeded in change.outcomes
            ],
            "DELETE FROM outcomes WHERE id BETWEEN :first AND :last": list(map(_bounds, change.unawaited)),
            "REPLACE INTO log_batches VALUES (?, ?)": [
                (batch.number, _encode(batch)) for batch in change.batches
            ],
            "DELETE FROM log_batches WHERE number = ?": [(number,) for number in change.written_batches],
            "REPLACE INTO notices VALUES (?, ?)": [
                (notice.number, _encode(notice)) for notice in change.notices
            ],
            "DELETE FROM notices WHERE number = ?": [(number,) for number in change.sent_notices],
        }
        with self._db:
            for statement, rows in statements.items():
                if rows:
                    self._db.executemany(statement, rows)
            self.usage.add(change.usage)
            if change.departures:
                self._after_adding("history", len(change.departures), self.max_history)
            if change.epochs:
                self._after_adding("epochs", len(change.epochs), self.max_epochs)

    def entries(
        self,
        selection: Selection,
        after: int | None,
        forwards: bool,
        prefilter: HistoryPrefilter | None = None,
        epoch_types: Sequence[str] = (),
    ) -> Iterator[HistoryEntry]:
        """See `History.entries`. Each id and owner is read in order from an index, so nothing is sorted."""
        if after is None:
            after = 0 if forwards else MAX_SERIAL
        search = _Search(_lookups(selection), forwards, epoch_types)
        if prefilter and len(search.lookups) <= MAX_NAMES_PREFILTERED and set(epoch_types) <= {EPOCH}:
            rows = self._prefiltered(search, after, prefilter)
        else:
            rows = self._rows(search, after)
        with closing(rows):
            for number, key, record, inherits in rows:
                job = _job_id(key)
                yield HistoryEntry(number, job, self.cluster(job.cluster), _decode_job(record), inherits)

    def serial_before(self, cluster: int) -> int:
        query = f"SELECT min(serial) FROM history INDEXED BY history_by_cluster WHERE id >> {_PROC_BITS} >= ?"
        (first,) = self._db.execute(query, (min(cluster, MAX_SERIAL),)).fetchone()
        return MAX_SERIAL if first is None else int(first) - 1

    def outcomes(self, cluster: int) -> list[tuple[int, bool]]:
        of_the_cluster = "SELECT id, succeeded FROM {} WHERE id BETWEEN :first AND :last"
        query = " UNION ALL ".join(map(of_the_cluster.format, ("history", "outcomes")))
        return [
            (key & _LAST_PROC, bool(succeeded))
            for key, succeeded in self._db.execute(query, _bounds(cluster))
        ]

    def _rows(
        self, search: _Search, after: int, also: str = "1", *values: object
    ) -> Generator[_Row, None, None]:
        """The rows beyond a serial that a search names, and that also meet a condition with these values."""
        beyond, order = (">", "ASC") if search.forwards else ("<", "DESC")
        source = "1 FROM history WHERE"
        if search.epoch_types:
            wanted = ", ".join(f"'{kind}'" for kind in ALL_TYPES if kind in search.epoch_types)
            source = f"type = '{EPOCH}' FROM epochs WHERE type IN ({wanted}) AND"
        query = (
            f"SELECT serial, id, record, {source} {{}} AND serial {beyond} ? AND {also} ORDER BY 1 {order}"
        )
        with ExitStack() as cursors:
            first, *others = (
                cursors.enter_context(closing(self._db.execute(query.format(test), (value, after, *values))))
                for test, value in search.lookups
            )
            if others:
                yield from (row for row, _ in groupby(merge(first, *others, reverse=not search.forwards)))
            else:
                yield from first

    def _prefiltered(
        self, search: _Search, after: int, prefilter: HistoryPrefilter
    ) -> Generator[_Row, None, None]:
        """Of each block, the first row, which shows progress, and those that the prefilter lets through."""
        columns = self.columns["epochs" if search.epoch_types else "history"]
        while row := next(self._rows(search, after), None):
            yield row
            serials = columns.serials(block := columns.block_of(row[0]))
            after = serials[-1 if search.forwards else 0]
            if (candidates := prefilter.candidates(columns, block)) is None:
                yield from self._rows(search, row[0], f"serial {'<=' if search.forwards else '>='} ?", after)
            elif candidates:
                # The lookups are only checked, or SQLite might walk their indexes to the end.
                checked = search._replace(lookups=[(f"+({test})", value) for test, value in search.lookups])
                yield from self._rows(checked, row[0], f"serial IN ({str(candidates)[1:-1]})")

    def _records(self, table: str, serials: range) -> list[Record]:
        """The whole job ads among these serials, or none if they are too large to hold at once."""
        rows = f"FROM {table} WHERE serial BETWEEN {serials[0]} AND {serials[-1]}"
        if table == "epochs":
            rows += f" AND type = '{EPOCH}'"
        clusters = f"FROM clusters WHERE id IN (SELECT id >> {_PROC_BITS} {rows})"
        sizes = (
            self._db.execute(f"SELECT total(length(record)) {part}").fetchone()[0]
            for part in (rows, clusters)
        )
        if sum(sizes) > MAX_BLOCK_BYTES:
            return []
        shared = cache(lambda cluster: self.cluster(cluster).ad)
        found = self._db.execute(f"SELECT serial, owner, record, id >> {_PROC_BITS} {rows}")
        return [
            Record(serial, owner, _decode_job(record).ad, shared(cluster))
            for serial, owner, record, cluster in found
        ]

    def _read_cluster(self, cluster: int) -> ClusterRecord:
        (record,) = self._db.execute("SELECT record FROM clusters WHERE id = ?", (cluster,)).fetchone()
        return _decode_cluster(record)

    def _after_adding(self, table: str, added: int, max_rows: int) -> None:
        (newest,) = self._db.execute(f"SELECT max(serial) FROM {table}").fetchone()
        if (cut := newest - max_rows) > 0:
            self._trim(table, cut)
        self.columns[table].update(cut + 1, newest, added)

    def _trim(self, table: str, cut: int) -> None:
        # With DISTINCT, SQLite would walk the whole index of clusters.
        old = self._db.execute(f"SELECT id FROM {table} WHERE serial <= ?", (cut,))
        clusters = {key >> _PROC_BITS for (key,) in old}
        self._db.execute(f"DELETE FROM {table} WHERE serial <= ?", (cut,))
        self._db.executemany(
            "DELETE FROM clusters WHERE id = :cluster"
            " AND NOT EXISTS (SELECT 1 FROM history WHERE id BETWEEN :first AND :last)"
            " AND NOT EXISTS (SELECT 1 FROM epochs WHERE id BETWEEN :first AND :last)"
            " AND NOT EXISTS (SELECT 1 FROM factories WHERE cluster = :cluster)"
            " AND NOT EXISTS (SELECT 1 FROM jobs WHERE id BETWEEN :first AND :last)",
            [{"cluster": cluster, **_bounds(cluster)} for cluster in clusters],
        )
