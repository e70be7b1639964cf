"""The routes, and the life of the server."""

import asyncio
import logging
import mimetypes
import shlex
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler

from streamperf.errors import StreamperfError
from streamperf.formats.awe import to_awe
from streamperf.model.codec import encode_json
from streamperf.model.counters import CATEGORIES, LABELS
from streamperf.query.lookup import NoSuchJob, find_job
from streamperf.query.sources import Sources, Unavailable
from streamperf.query.usage.rates import Rates
from streamperf.query.usage.report import usage_csv
from streamperf.settings import Address, Settings
from streamperf.sink.reader import BadQuery
from streamperf.web import api, metrics, openapi
from streamperf.web.access import Access, Reader, is_loopback
from streamperf.web.queries import read_query

log = logging.getLogger(__name__)

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_COMPRESS_FROM = 32_000
# A page asks for ten usage reports at once, and each may read years of the books.
_REPORTS_AT_ONCE = 2

Guarded = Callable[[web.Request, Reader], Awaitable[web.StreamResponse]]


async def run_server(
    settings: Settings,
    folder: Path,
    host: str,
    port: int,
    access: Access,
    dialect: str | None,
    rates: Rates | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT."""
    sources = Sources(settings, folder)
    sources.collectors.quoting = access.user_header is None
    runner = web.AppRunner(
        Routes(sources, access, dialect, rates).application(), access_log=None, shutdown_timeout=0.5
    )
    await runner.setup()
    following = asyncio.create_task(sources.follow())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, following.cancel)
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise StreamperfError(
                f"cannot listen on {Address(host, port)}: {error.strerror}. Check --http-host and --http-port."
            ) from None
        log.info("the dashboard is at http://%s/", Address(host, runner.addresses[0][1]))
        if not (access.token or is_loopback(host)):
            log.warning("there is no token: anyone who can reach this address can read every job")
        with suppress(asyncio.CancelledError):
            await following
    finally:
        following.cancel()
        await asyncio.wait([following])
        await runner.cleanup()


class Routes:
    def __init__(self, sources: Sources, access: Access, dialect: str | None, rates: Rates | None) -> None:
        self._sources = sources
        self._rates = rates
        self._reports = asyncio.Semaphore(_REPORTS_AT_ONCE)
        self._access = access
        self._dialect = dialect

    def application(self) -> web.Application:
        guarded: dict[str, Guarded] = {
            **{path: self._endpoint(endpoint) for path, endpoint in api.ENDPOINTS.items()},
            f"{api.PREFIX}/live": self._live,
            f"{api.PREFIX}/usage.csv": self._usage_csv,
            "/metrics": self._metrics,
            r"/job/{id:[\s\S]+}": self._perf,
        }
        for path in (f"{api.PREFIX}/usage", f"{api.PREFIX}/usage.csv"):
            guarded[path] = self._in_turn(guarded[path])
        # These tell nothing about the cluster. The page has to load before it can ask for the token.
        public: dict[str, Handler] = {
            "/livez": self._health,
            "/readyz": self._health,
            "/openapi.json": _constant(encode_json(openapi.document()), "application/json"),
            **_page(),
        }
        application = web.Application(middlewares=[_explain_failures])
        application.on_response_prepare.append(_add_headers)
        application.add_routes(web.get(path, self._guarded(handler)) for path, handler in guarded.items())
        application.add_routes(web.get(path, handler) for path, handler in public.items())
        return application

    def _guarded(self, handler: Guarded) -> Handler:
        async def check_first(request: web.Request) -> web.StreamResponse:
            return await handler(request, self._access.check(request))

        return check_first

    def _in_turn(self, handler: Guarded) -> Guarded:
        async def wait_first(request: web.Request, reader: Reader) -> web.StreamResponse:
            async with self._reports:
                if request.transport is None:
                    raise web.HTTPRequestTimeout(text="the client has left")
                return await handler(request, reader)

        return wait_first

    def _endpoint(self, endpoint: Callable[[api.Call, Any], Awaitable[object]]) -> Guarded:
        kind = get_type_hints(endpoint)["query"]

        async def answer(request: web.Request, reader: Reader) -> web.Response:
            return _json(await endpoint(self._call(reader), read_query(request, kind)))

        return answer

    def _call(self, reader: Reader) -> api.Call:
        return api.Call(self._sources, reader.viewer, self._rates)

    async def _usage_csv(self, request: web.Request, reader: Reader) -> web.Response:
        query = read_query(request, api.CsvQuery)
        report = await api.usage(self._call(reader), query)
        if not (report.complete or query.incomplete):
            # A file has no place for the warning, and would pass for the whole bill.
            raise Unavailable(f"{report.warning} Add incomplete=true for what there is.")
        return web.Response(
            text=await asyncio.to_thread("".join, usage_csv(report)),
            content_type="text/csv",
            headers={"Content-Disposition": 'attachment; filename="usage.csv"'},
        )

    async def _health(self, request: web.Request) -> web.Response:
        passed = request.path == "/livez" or self._sources.ready
        return _json({"ok": passed}, 200 if passed else 503)

    async def _metrics(self, request: web.Request, reader: Reader) -> web.Response:
        content_type = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=await metrics.exposition(self._sources), headers=content_type)

    async def _perf(self, request: web.Request, reader: Reader) -> web.Response:
        dialect = request.query.get("dialect", self._dialect)
        if "perf" not in request.query or dialect not in (None, "awe"):
            raise BadQuery("ask for /job/ID?perf, or /job/ID?perf&dialect=awe")
        detail = await find_job(self._sources, request.match_info["id"], viewer=reader.viewer)
        if detail.perf is None:
            raise NoSuchJob(f"job {detail.row.job} is {detail.row.state}, and has no JobPerf until it ends")
        data = await asyncio.to_thread(to_awe, detail.perf) if dialect else detail.perf
        return _json({"status": 200, "data": data, "error": None})

    async def _live(self, request: web.Request, reader: Reader) -> web.StreamResponse:
        """Nothing is queued for a slow reader: it gets the latest values whenever it is ready."""
        response = web.StreamResponse(
            headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        )
        await response.prepare(request)
        latest = self._sources.counters
        cluster = {
            "name": self._sources.settings.cluster,
            "categories": CATEGORIES,
            "labels": LABELS,
            "time": time.time(),
            "options": _command_options(self._sources.settings),
            "user": reader.user,
            "restricted": reader.viewer is not None,
            "rates": self._rates is not None,
        }
        sent, state = None, None
        with suppress(ConnectionError):
            await response.write(_event("cluster", cluster))
            while request.method == "GET":
                events, freshness = b"", latest.freshness()
                if latest.record is not sent:
                    events, sent = _event("counters", latest.present()), latest.record
                if freshness.state != state or state != "live":
                    events, state = events + _event("freshness", freshness), freshness.state
                await response.write(events or b":\n\n")
                if latest.record is sent:
                    await latest.changed(1.0)
        return response


def _command_options(settings: Settings) -> str:
    """What a command needs to reach this cluster, each option after a space."""
    given = {"broker": settings.broker, "cluster": settings.cluster}
    return "".join(
        f" --{name} {shlex.quote(value)}"
        for name, value in given.items()
        if value != getattr(Settings(), name)
    )


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), encode_json(data))


def _json(data: object, status: int = 200) -> web.Response:
    body = encode_json(data)
    response = web.Response(body=body, status=status, content_type="application/json")
    if len(body) > _COMPRESS_FROM:
        response.enable_compression()
    return response


def _constant(body: bytes, content_type: str) -> Handler:
    async def answer(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type, charset="utf-8")

    return answer


def _page() -> dict[str, Handler]:
    known_types = mimetypes.MimeTypes()  # Python's own table, whatever this machine's says
    return {
        "/" if file.name == "index.html" else f"/static/{file.name}": _constant(
            file.read_bytes(), known_types.guess_type(file.name)[0] or "application/octet-stream"
        )
        for file in (files("streamperf.web") / "static").iterdir()
    }


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


@web.middleware
async def _explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    headers = {}
    try:
        return await handler(request)
    except web.HTTPError as error:
        status, message = error.status, error.text
        headers = {
            name: error.headers[name] for name in ("WWW-Authenticate", "Allow") if name in error.headers
        }
    except StreamperfError as error:
        status = 400 if isinstance(error, BadQuery) else 404 if isinstance(error, NoSuchJob) else 503
        message = str(error)
    envelope = {"status": status, "data": None, "error": [message]}
    response = _json(envelope if request.path.startswith("/job/") else {"error": message}, status)
    response.headers.update(headers)
    return response
