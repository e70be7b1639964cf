"""Making each call that an executor runs a workunit."""

import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeVar

from streamperf.client.measure.attempt import as_text, user_attrs
from streamperf.client.publish.calls import Attrs

if TYPE_CHECKING:
    from streamperf.client.publish.publisher import BasePublisher

P = ParamSpec("P")
T = TypeVar("T")


class Submitter(Protocol):
    """An executor of concurrent.futures, or Dask's Client."""

    @property
    def submit(self) -> Callable[..., Any]: ...


class _Place(NamedTuple):
    job: str
    task: str
    rank: int


class JobExecutor(Executor):
    """Passes calls on to another executor, and reports them as one job. `job` is that job's id.

    Each function is a task, and each call a workunit. Shutting this down ends the job, and not the other executor.
    """

    def __init__(
        self, publisher: "BasePublisher", executor: Submitter, name: str, cores: int | None, attrs: Attrs
    ) -> None:
        self.job = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        self._publisher, self._executor, self._cores = publisher, executor, cores
        self._ranks: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
        self._open: dict[_Place, Future[Any]] = {}
        self._lock = Lock()
        self._shut = self._ended = False
        publisher.job_submit(self.job, attrs={"name": name, **user_attrs(), **attrs})

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Queue one call. The result is the other executor's own future."""
        if self._shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        task = _name_of(fn)
        place, queued = _Place(self.job, task, next(self._ranks[task])), time.time()
        call = _Call(self._publisher, place, self._cores, fn)
        future: Future[T] = self._executor.submit(call, *args, **kwargs)
        self._publisher.work_queued(*place, time=queued)
        self._open[place] = future
        future.add_done_callback(lambda _: self._settle(place))
        return future

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, **_: Any
    ) -> Iterator[T]:
        """The results in order. Every item is a workunit, so there are no chunks."""
        deadline = None if timeout is None else time.monotonic() + timeout
        futures = deque(self.submit(fn, *args) for args in zip(*iterables, strict=False))

        # Executor.map also cancels the futures that are done, and Dask then forgets how they ended.
        def results() -> Iterator[T]:
            try:
                while futures:
                    yield futures[0].result(None if deadline is None else deadline - time.monotonic())
                    futures.popleft()
            finally:
                _cancel(futures)

        return results()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. The job ends with the last of those that are open."""
        self._shut = True
        if cancel_futures:
            _cancel(list(self._open.values()))
        for place in list(self._open) if wait else ():
            self._settle(place)
        self._end_if_settled()

    def _settle(self, place: _Place) -> None:
        """Wait for a call, and give the last word on one that did not return: its worker may have died."""
        if (future := self._open.get(place)) is None:
            return
        try:
            error = future.exception()
        except CancelledError as cancellation:
            error = cancellation
        with self._lock:
            if self._open.pop(place, None) is None:
                return
            # Dask cancels every future when its client closes, but keeps the `type` of those that had a result.
            if error is not None and getattr(future, "type", None) is None:
                self._publisher.work_done(*place, status="canceled" if future.cancelled() else "failed")
        self._end_if_settled()

    def _end_if_settled(self) -> None:
        with self._lock:
            if self._shut and not self._open and not self._ended:
                self._ended = True
                self._publisher.job_end(self.job)


class _Call:
    """One call of a function, wherever it runs. If the executor runs it again, that is a retry."""

    def __init__(
        self, publisher: "BasePublisher", place: _Place, cores: int | None, function: Callable[..., Any]
    ) -> None:
        self._publisher, self._place, self._cores, self._function = publisher, place, cores, function
        self._submitter = os.getpid()
        # Dask names its tasks after this.
        self.__name__ = place.task

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Another process may be killed at any moment, and must not take its events along.
        flush = self._publisher._sender.flush if os.getpid() != self._submitter else lambda: None
        try:
            with self._publisher.workunit(*self._place, cores=self._cores):
                flush()
                return self._function(*args, **kwargs)
        finally:
            flush()


def _name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return as_text(getattr(function, "__name__", type(function).__name__), 200)


def _cancel(futures: Iterable[Future[Any]]) -> None:
    for future in futures:
        if not future.done():
            future.cancel()
