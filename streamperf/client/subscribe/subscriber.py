"""Typed records from the derived topics, for `for` and for `async for`."""

import asyncio
import logging
import sys
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from typing import Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, overload

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from streamperf.client.configure import client_settings
from streamperf.client.loop import PrivateLoop
from streamperf.client.subscribe.reader import Reader, open_reader
from streamperf.errors import NewerFormat, StreamperfError
from streamperf.model.codec import decode_record
from streamperf.model.records import (
    DERIVED_TOPICS,
    Alert,
    AttemptRecord,
    Counters,
    JobPerf,
    Rejected,
    TaskPerfRecord,
    Window,
    WorkPerfRecord,
)
from streamperf.settings import Settings

log = logging.getLogger(__name__)

R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Deleted(msgspec.Struct, omit_defaults=True):
    """A row of a table no longer holds, because more work undid its end. It returns with its next end."""

    job: str
    task: str | None = None
    rank: int | None = None
    attempt: int | None = None


class Subscription(Generic[R]):
    """Iterate over it with `for` or `async for`. Entering it first fixes what "now" and "the end" are.

    A record counts as handled when the next is asked for, or when the `with` block ends without an exception.
    """

    def __init__(
        self,
        name: str,
        settings: Settings,
        *,
        group: str | None = None,
        from_start: bool = False,
        until_end: bool = False,
        deletions: bool = False,
    ) -> None:
        if name not in DERIVED_TOPICS:
            raise StreamperfError(f"{name!r} is not a derived topic: choose from {', '.join(DERIVED_TOPICS)}")
        self._kind = DERIVED_TOPICS[name]
        self._deletions = deletions
        self._open_reader = partial(open_reader, settings, name, group, from_start, until_end)
        self._open = AsyncExitStack()
        self._reader: Reader | None = None
        self._loop: PrivateLoop | None = None
        self._unread: list[ConsumerRecord] = []
        self._current: ConsumerRecord | None = None
        self._handled: dict[TopicPartition, int] = {}

    async def __aenter__(self) -> Self:
        self._unread, self._current, self._handled = [], None, {}
        self._reader = await self._open.enter_async_context(self._open_reader())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        reader, self._reader = self._reader, None
        if error is None:
            self._mark_handled()
        async with self._open:
            if reader is not None:
                await reader.commit(self._handled)

    async def __aiter__(self) -> AsyncIterator[R]:
        async with nullcontext() if self._reader else self:
            while self._unread or await self._read():
                for record in self._records():
                    yield record

    def __enter__(self) -> Self:
        # A thread keeps the connection served while a record is handled, and works beside a notebook's loop.
        self._loop = loop = PrivateLoop()
        self._thread = threading.Thread(target=loop.serve, name="streamperf-subscriber", daemon=True)
        self._thread.start()
        try:
            return self._wait_for(self.__aenter__())
        except BaseException:
            self._stop_loop()
            raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # An abandoned iterator can be collected at interpreter exit, when the thread runs no more.
        if sys.is_finalizing():
            return
        try:
            self._wait_for(self.__aexit__(kind, error, trace))
        finally:
            self._stop_loop()

    def __iter__(self) -> Iterator[R]:
        with nullcontext() if self._reader else self:
            while bool(self._unread) or self._wait_for(self._read()):
                yield from self._records()

    async def _read(self) -> bool:
        assert self._reader is not None, "the subscription is closed"
        self._mark_handled()
        records = await self._reader.read(self._handled)
        self._unread = (records or [])[::-1]
        return records is not None

    def _records(self) -> Iterator[Any]:
        while self._unread:
            self._mark_handled()
            record = self._decoded(self._unread[-1])
            self._current = self._unread.pop()
            if record is not None:
                yield record

    def _mark_handled(self) -> None:
        if (raw := self._current) is not None:
            self._handled[TopicPartition(raw.topic, raw.partition)] = raw.offset + 1
            self._current = None

    def _decoded(self, raw: ConsumerRecord) -> object:
        try:
            if raw.value is not None:
                return decode_record(raw.value, self._kind)
            return Deleted(*msgspec.json.decode(raw.key, type=list[Any])) if self._deletions else None
        except NewerFormat:
            raise
        except (StreamperfError, msgspec.DecodeError, ValueError, TypeError) as error:
            log.warning(
                "streamperf: skipping offset %d of %s, partition %d: %s",
                raw.offset,
                raw.topic,
                raw.partition,
                error,
            )
            return None

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        assert self._loop is not None, "the subscription is closed, or was entered with `async with`"
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def _stop_loop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)
            self._thread.join()


class _Options(TypedDict, total=False):
    broker: str | None
    cluster: str | None
    settings: Settings | None
    group: str | None
    from_start: bool
    until_end: bool


@overload
def subscribe(name: Literal["work-perf"], **options: Unpack[_Options]) -> Subscription[WorkPerfRecord]: ...
@overload
def subscribe(name: Literal["task-perf"], **options: Unpack[_Options]) -> Subscription[TaskPerfRecord]: ...
@overload
def subscribe(name: Literal["job-perf"], **options: Unpack[_Options]) -> Subscription[JobPerf]: ...
@overload
def subscribe(name: Literal["accounting"], **options: Unpack[_Options]) -> Subscription[AttemptRecord]: ...
@overload
def subscribe(name: Literal["counters"], **options: Unpack[_Options]) -> Subscription[Counters]: ...
@overload
def subscribe(name: Literal["windows"], **options: Unpack[_Options]) -> Subscription[Window]: ...
@overload
def subscribe(name: Literal["alerts"], **options: Unpack[_Options]) -> Subscription[Alert]: ...
@overload
def subscribe(name: Literal["rejected"], **options: Unpack[_Options]) -> Subscription[Rejected]: ...
@overload
def subscribe(name: str, *, deletions: bool = False, **options: Unpack[_Options]) -> Subscription[Any]: ...
def subscribe(
    name: str,
    *,
    broker: str | None = None,
    cluster: str | None = None,
    settings: Settings | None = None,
    group: str | None = None,
    from_start: bool = False,
    until_end: bool = False,
    deletions: bool = False,
) -> Subscription[Any]:
    """The committed records of a derived topic, from now on, from the start, or from where `group` left off.

    `until_end` stops at the records that exist when reading begins. `deletions` also yields a Deleted for each
    row that is taken out of a table.
    """
    return Subscription(
        name,
        client_settings(broker, cluster, settings),
        group=group,
        from_start=from_start,
        until_end=until_end,
        deletions=deletions,
    )
