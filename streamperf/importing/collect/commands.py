"""Running a scheduler's commands, none of which may hold a collector up for ever."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from streamperf.importing.collect.scheduler import SchedulerError


class MissingCommand(SchedulerError):
    def __init__(self, *names: str) -> None:
        super().__init__(
            f"cannot find {', '.join(names)} on PATH. "
            "Collect where the scheduler's commands work, such as on a login node."
        )


class Commands:
    def __init__(self, time_limit: float, before_each: Callable[[], None] = lambda: None) -> None:
        self._time_limit = time_limit
        self._before_each = before_each
        self._running: subprocess.Popen[bytes] | None = None
        self._closed = False

    def run(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, without: tuple[str, ...] = ()
    ) -> str:
        """The whole output of a command that succeeded. It inherits no variable that starts as one of `without`."""
        if self._closed:
            raise SchedulerError("the collector is stopping")
        self._before_each()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(without)}
        try:
            self._running = process = subprocess.Popen(
                argv,
                env=inherited | dict(env or {}),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Sites wrap these commands in scripts, whose children must end with them.
                process_group=0,
            )
        except FileNotFoundError:
            raise MissingCommand(argv[0]) from None
        except OSError as error:
            raise SchedulerError(f"cannot run `{argv[0]}`: {error}") from None
        try:
            output, complaints = process.communicate(timeout=self._time_limit)
        except subprocess.TimeoutExpired:
            self._kill()
            raise SchedulerError(f"`{argv[0]}` gave no answer in {self._time_limit:g} s") from None
        finally:
            self._running = None
        if process.returncode:
            said = " ".join((complaints or output[-400:]).decode(errors="replace").split())
            raise SchedulerError(f"`{argv[0]}` failed with status {process.returncode}: {said[-400:]}")
        return output.decode(errors="replace")

    def close(self) -> None:
        """From any thread: end the command that runs, and refuse further ones."""
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        if (process := self._running) is not None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
