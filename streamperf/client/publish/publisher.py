"""Publishers, which check events at the call and send them in the background."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, get_type_hints

import msgspec

from streamperf.client.configure import client_settings
from streamperf.client.measure.attempt import DEFAULT_HEARTBEAT
from streamperf.client.measure.workunit import Workunit
from streamperf.client.publish.calls import Attrs, EventCalls, Name
from streamperf.client.publish.sender import Sender, Totals
from streamperf.errors import InvalidEvent
from streamperf.model import attrs as attributes
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import BaseEvent, Event, event_key, event_topic
from streamperf.model.intake import check_event, decode_events, parse_event
from streamperf.model.limits import MAX_NAME_BYTES, MAX_VALUE_BYTES
from streamperf.settings import Settings

if TYPE_CHECKING:
    from streamperf.client.measure.executor import JobExecutor, Submitter

log = logging.getLogger(__name__)

# Several times as fast to check against as the TypedDict itself.
_KnownAttrs = msgspec.defstruct(
    "KnownAttrs",
    [(name, kind, None) for name, kind in get_type_hints(attributes.Attrs, include_extras=True).items()],
    forbid_unknown_fields=True,
)


class BasePublisher(EventCalls):
    def __init__(
        self,
        broker: str | None = None,
        cluster: str | None = None,
        *,
        settings: Settings | None = None,
        timeout: float = 3.0,
    ) -> None:
        """`timeout` is how many seconds `flush` and `close` wait for a silent broker before they spool."""
        self._made_from = (client_settings(broker, cluster, settings), timeout)
        self._sender = Sender(*self._made_from)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), *self._made_from)

    @property
    def totals(self) -> Totals:
        """How many of this publisher's events were `sent`, `spooled` and `dropped` so far."""
        return self._sender.totals

    def publish(self, event: Event | Mapping[str, Any]) -> None:
        """Check and queue any event, given as a map with `type` and `time`."""
        now = time.time()
        if not isinstance(event, BaseEvent):
            event = parse_event(dict(event) if isinstance(event, Mapping) else event, now)
        self._add(event, now)

    def workunit(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        *,
        attempt: int | None = None,
        client_id: Name | None = None,
        cores: int | None = 1,
        nodes: Sequence[Name] = (),
        resources: dict[str, float] | None = None,
        heartbeat: float | None = DEFAULT_HEARTBEAT,
        attrs: Attrs | None = None,
    ) -> Workunit:
        """One attempt at a workunit, to be entered with `with` or `async with`."""
        checkout = {"client_id": client_id, "cores": cores, "nodes": nodes, "resources": resources}
        return Workunit(
            self, self._sender, (job, task, rank), attempt, heartbeat, checkout | {"attrs": attrs}
        )

    def executor(
        self, executor: "Submitter", name: str, *, cores: int | None = 1, attrs: Attrs | None = None
    ) -> "JobExecutor":
        """Wrap an executor of concurrent.futures, or a Dask client: each call becomes a workunit of one new job."""
        from streamperf.client.measure.executor import JobExecutor

        return JobExecutor(self, executor, name, cores, attrs or {})

    def _call(self, kind: type[Event], arguments: dict[str, Any]) -> None:
        now = time.time()
        if arguments["time"] is None:
            arguments["time"] = now
        try:
            event = msgspec.convert(arguments, kind)
        except (msgspec.ValidationError, UnicodeError):
            event = parse_event({**arguments, "type": kind.__struct_config__.tag}, now)
        attrs = arguments.get("attrs")
        typed = not attrs or _all_known(attrs)
        self._add(event, now, typed)
        if attrs and not typed:
            for key in attrs:
                _warn_if_unknown(key)

    def _add(self, event: Event, now: float, typed: bool = False) -> None:
        """`typed` says that every field has been checked against its type."""
        try:
            data = encode_msgpack(event)
        except (TypeError, ValueError, OverflowError, RecursionError):
            data = b""
        # A typed event that is short and not from the future can break no limit.
        if not (typed and 0 < len(data) <= MAX_NAME_BYTES and event.time <= now):
            if accepted := decode_events(data, now)[0]:
                event = accepted[0]
            else:
                event = check_event(event, now)
                data = encode_msgpack(event)
            if len(data) > MAX_VALUE_BYTES:
                raise InvalidEvent(f"an event may have {MAX_VALUE_BYTES:,} bytes, not {len(data):,}")
        self._sender.add((event_topic(event), event_key(event), data))


class Publisher(BasePublisher):
    """Publishes events. Threads may share it, it survives a fork and pickling, and it flushes at exit."""

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until all events are sent or spooled. Return whether all since the last flush were sent."""
        return self._sender.flush(timeout)

    def close(self) -> None:
        """Flush and disconnect. A later event connects again."""
        self._sender.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncPublisher(BasePublisher):
    """A Publisher for asyncio. Events are only queued, so nothing but `flush` and `close` is awaited."""

    async def flush(self, timeout: float | None = None) -> bool:
        """Wait until all events are sent or spooled. Return whether all since the last flush were sent."""
        return await asyncio.to_thread(self._sender.flush, timeout)

    async def close(self) -> None:
        """Flush and disconnect. A later event connects again."""
        await asyncio.to_thread(self._sender.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


@lru_cache(maxsize=64)
def _unpickled(kind: type[BasePublisher], settings: Settings, timeout: float) -> BasePublisher:
    """A pool's worker gets a copy with every call, and all of them share one connection."""
    publisher = kind.__new__(kind)
    BasePublisher.__init__(publisher, settings=settings, timeout=timeout)
    return publisher


def _all_known(attrs: Attrs) -> bool:
    try:
        msgspec.convert(attrs, _KnownAttrs)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


@lru_cache(maxsize=256)
def _warn_if_unknown(key: str) -> None:
    if key not in _KnownAttrs.__struct_fields__ and not key.startswith(attributes.USER_PREFIX):
        log.warning(
            "streamperf: the attr %r is unknown, and left out. Name your own like %r.", key, f"x_{key}"
        )
