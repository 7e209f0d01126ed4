"""The routes. Every one is a GET, and none asks the pool to change anything."""

import asyncio
import signal
import socket
from collections.abc import Callable
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import web

from roost.client.jobs.ids import job_id
from roost.client.pool import Pool
from roost.config import Config
from roost.protocol.messages.common import JobId

from . import dags, jobs, output, users
from .access import ASSETS, AccessControl
from .answer_cache import Answer, AnswerCache, Query
from .snapshot import SnapshotReader
from .windows import Windows

STATIC = Path(__file__).with_name("static")
SLOW_TTL_S = 4.0
USAGE_TTL_S = 15.0
SHUTDOWN_TIMEOUT_S = 0.25


class Routes:
    def __init__(self, config: Config, schedd: str | None) -> None:
        self._snapshots = SnapshotReader()
        self._windows = Windows()
        self._answers = AnswerCache(Pool(config, schedd))
        # A node or a disk that hangs must not stop the rest of the page.
        self._outputs = AnswerCache(Pool(config, schedd))

    def table(self) -> list[web.AbstractRouteDef]:
        job = r"{id:[0-9]{1,10}\.[0-9]{1,10}}"
        return [
            web.get("/", self._page),
            web.get("/api/pool", self._pool),
            web.get("/api/reasons", self._reasons),
            web.get("/api/week", self._week),
            web.get("/api/users", self._users),
            web.get("/api/usage/{days:[0-9]{1,4}}", self._usage),
            web.get("/api/dag/{id:[0-9]{1,10}}", self._dag),
            web.get("/api/batch/{id:[0-9]{1,10}}", self._batch),
            web.get(f"/api/job/{job}", self._job),
            web.get(f"/api/job/{job}/output", self._output),
            web.get("/metrics", self._metrics),
            web.static(ASSETS, STATIC),
        ]

    async def _page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    async def _pool(self, _: web.Request) -> web.Response:
        return _response(await self._snapshot())

    async def _reasons(self, _: web.Request) -> web.Response:
        await self._snapshot()
        query = partial(jobs.reasons, batches=self._snapshots.batches)
        return _response(await self._answers.get("reasons", query, SLOW_TTL_S))

    async def _week(self, _: web.Request) -> web.Response:
        return _response(await self._answers.get("week", self._windows.week, SLOW_TTL_S))

    async def _users(self, _: web.Request) -> web.Response:
        return _response(await self._answers.get("users", users.user_table, SLOW_TTL_S))

    async def _usage(self, request: web.Request) -> web.Response:
        days = int(request.match_info["days"])
        query = partial(users.usage_chart, days=days)
        return _response(await self._answers.get(("usage", days), query, USAGE_TTL_S))

    async def _dag(self, request: web.Request) -> web.Response:
        cluster = int(request.match_info["id"])
        return _response(await self._answers.get(("dag", cluster), partial(dags.dag_view, cluster=cluster)))

    async def _batch(self, request: web.Request) -> web.Response:
        if (snapshot := await self._snapshot()).status is not HTTPStatus.OK:
            return _response(snapshot)
        cluster = int(request.match_info["id"])
        query = partial(jobs.batch_page, batches=self._snapshots.batches, cluster=cluster)
        return _response(await self._answers.get(("batch", cluster), query))

    async def _job(self, request: web.Request) -> web.Response:
        job = _job_of(request)
        return _response(await self._answers.get(job, partial(jobs.job_page, job=job)))

    async def _output(self, request: web.Request) -> web.Response:
        job = _job_of(request)
        return _response(await self._outputs.get(job, partial(output.streams, job=job)))

    async def _metrics(self, _: web.Request) -> web.Response:
        return _response(await self._answers.get("metrics", self._read_metrics))

    @cached_property
    def _read_metrics(self) -> Query:
        """Made on first use, so that a dashboard which nobody scrapes never imports prometheus_client."""
        from .metrics import MetricsReader

        return MetricsReader().read

    async def _snapshot(self) -> Answer:
        return await self._answers.get("pool", self._snapshots.read)


def application(config: Config, access: AccessControl, schedd: str | None = None) -> web.Application:
    app = web.Application()
    access.protect(app)
    app.add_routes(Routes(config, schedd).table())
    return app


async def serve(app: web.Application, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve `app` until SIGINT or SIGTERM."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # An access log would hold the token.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_TIMEOUT_S)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        on_ready()
        await stop.wait()
    finally:
        await runner.cleanup()


def _job_of(request: web.Request) -> JobId:
    job = job_id(request.match_info["id"])
    assert job, "the route admits only job ids"
    return job


def _response(answer: Answer) -> web.Response:
    return web.Response(body=answer.body, status=answer.status, headers={"Content-Type": answer.content_type})
