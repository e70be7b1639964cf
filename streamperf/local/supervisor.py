"""Running roles as child processes."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, Self

from streamperf.errors import StreamperfError
from streamperf.local.child import Child
from streamperf.settings import ENV_PREFIX, Settings

log = logging.getLogger(__name__)

STOP_TIMEOUT = 15.0
FIRST_DELAY, LONGEST_DELAY = 0.5, 30.0
# A role that ran this long was healthy, so its next restart is prompt again.
STEADY_SECONDS = 60.0


def command_line(*arguments: object) -> list[str]:
    # -P keeps a `streamperf` folder in the working directory from being imported instead.
    return [sys.executable, "-P", "-m", "streamperf", *map(str, arguments)]


def environment(settings: Settings) -> dict[str, str]:
    """This process's environment, with `settings` in place of its own."""
    inherited = {name: value for name, value in os.environ.items() if name != ENV_PREFIX + "CONFIG"}
    return inherited | settings.as_environment()


@dataclass
class Role:
    name: str
    command: list[str]
    child: Child
    started: float
    delay: float = FIRST_DELAY
    restart_at: float | None = None

    @property
    def pid(self) -> int:
        return self.child.pid


class Supervisor:
    """Starts roles, and on leaving stops them in the order in which they were started.

    The roles die with this process. Their messages go to `output`, or else to this process's stderr.
    """

    def __init__(self, settings: Settings, *, restart: bool = False, output: IO[Any] | None = None) -> None:
        self.roles: list[Role] = []
        self.restart = restart
        self._options = {"env": environment(settings), "stdout": output or 2, "stderr": output}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, name: str, *arguments: object) -> Role:
        """Run `streamperf NAME ARGUMENTS...`."""
        command = command_line(name, *arguments)
        self.roles.append(Role(name, command, Child(command, **self._options), time.monotonic()))
        return self.roles[-1]

    def check(self) -> None:
        """Call this often. A role that has ended is restarted when its delay is over, or else is an error."""
        now = time.monotonic()
        for role in self.roles:
            if (status := role.child.poll()) is None:
                continue
            if not self.restart:
                raise StreamperfError(f"`streamperf {role.name}` {_fate(status)}")
            if role.restart_at is None:
                role.child.kill()
                if now - role.started > STEADY_SECONDS:
                    role.delay = FIRST_DELAY
                log.warning("%s %s; starting it again in %g s", role.name, _fate(status), role.delay)
                role.restart_at, role.delay = now + role.delay, min(2 * role.delay, LONGEST_DELAY)
            elif now >= role.restart_at:
                role.child, role.started, role.restart_at = Child(role.command, **self._options), now, None

    def stop(self) -> None:
        """SIGTERM each role and wait for it. One that does not leave is killed."""
        with ExitStack() as stops:
            while self.roles:
                stops.callback(self.roles.pop().child.stop, STOP_TIMEOUT)


def _fate(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


@contextmanager
def until_stopped() -> Iterator[None]:
    """Leave the block in good order at Ctrl-C, SIGTERM or SIGHUP. A second signal cuts the clean-up short."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    try:
        yield
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
