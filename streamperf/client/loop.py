"""The event loop on which a synchronous client talks to Kafka."""

import asyncio
import logging
import selectors
from collections.abc import Callable
from typing import Any, TypeVarTuple

log = logging.getLogger(__name__)

Ts = TypeVarTuple("Ts")


class PrivateLoop(asyncio.SelectorEventLoop):
    """A loop for a thread of its own, which still works at interpreter exit and shares nothing with a fork."""

    def __init__(self) -> None:
        # A forked child would share an epoll instance with its parent.
        super().__init__(selectors.PollSelector())
        self.set_exception_handler(lambda _, context: log.debug("%s", context))

    def run_in_executor(self, executor: Any, func: Callable[[*Ts], Any], *args: *Ts) -> asyncio.Future[Any]:
        # Executors refuse work at exit, which is when the last events need a name looked up.
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def serve(self) -> None:
        """Run until stopped, then finish."""
        self.run_forever()
        self.finish()

    def finish(self) -> None:
        """Cancel what is left, and close the loop."""
        if tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.run_until_complete(asyncio.sleep(0))
        self.close()
