"""Running a command so that neither it nor its caller can tell that this process stands between them."""

import ctypes
import errno
import os
import resource
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from streamperf.client.measure.signal_probe import SignalProbe
from streamperf.client.signals import wait_for_signal
from streamperf.text import printable

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80

# Slurm signals the processes of a job one by one, so the probe may have its turn after this one.
_SWEEP_SECONDS = 0.05

_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class Command:
    """A child that gets this process's streams, environment and signals, and dies with it.

    Start it before any thread: threads inherit the blocked signals, which leaves them all to `relay_signal`.
    """

    def __init__(self, argv: Sequence[str]) -> None:
        self._prctl = ctypes.CDLL(None).prctl
        # Orphans come to this process, so that their usage still counts.
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._parent = os.getpid()
        self._on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        self.pid = os.fork() or self._become(argv)
        self.probe = SignalProbe()
        # The other end of a pipe must see it close when the command closes it.
        with open(os.devnull, "r+b") as nothing:
            for stream, descriptor in ((sys.stdin, 0), (sys.stdout, 1)):
                if stream is not None:
                    os.dup2(nothing.fileno(), descriptor)

    def relay_signal(self, timeout: float) -> None:
        """Wait for one signal, such as that of a child's end, and pass it on if the command has not had it."""
        caught = wait_for_signal(_SIGNALS, timeout)
        if caught is None:
            self.probe.forget()
            return
        if caught.si_signo == signal.SIGCHLD:
            return
        ours = caught.si_pid in (self._parent, self.pid)
        from_terminal = caught.si_code == _SI_KERNEL
        to_all = self.probe.saw(caught.si_signo, within=0 if ours or from_terminal else _SWEEP_SECONDS)
        if ours:
            return
        # A terminal signals its whole foreground group, but tells only the session's leader of a hang-up.
        hang_up = caught.si_signo in (signal.SIGHUP, signal.SIGCONT) and os.getsid(0) == self._parent
        has_it = to_all or (from_terminal and not hang_up)
        if not has_it or os.getpgid(self.pid) != os.getpgrp():
            with suppress(PermissionError):
                os.kill(self.pid, caught.si_signo)
        if caught.si_signo in _STOPS:
            _raise(caught.si_signo)
            signal.pthread_sigmask(signal.SIG_BLOCK, [caught.si_signo])

    def _become(self, argv: Sequence[str]) -> NoReturn:
        status = 126
        try:
            self._prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            # Undo what Python did to its own signals.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.signal(signal.SIGCHLD, self._on_child)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
            if os.getppid() == self._parent:
                _exec(argv)
        except (OSError, ValueError) as error:
            status = 127 if isinstance(error, FileNotFoundError | ValueError) else 126
            reason = getattr(error, "strerror", error)
            os.write(2, f"streamperf: cannot run {printable(argv[0])}: {reason}\n".encode())
        finally:
            os._exit(status)


def _exec(argv: Sequence[str]) -> NoReturn:
    # Not os.environ, to which Python may have added LC_CTYPE.
    entries = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    environment = {name: value for name, _, value in entries if name}
    try:
        os.execvpe(argv[0], list(argv), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # As a shell does with a script that has no #! line.
        os.execve("/bin/sh", ["sh", shutil.which(argv[0]) or argv[0], *argv[1:]], environment)


def exit_like(wait_status: int) -> NoReturn:
    """End this process the way that the command ended."""
    code = os.waitstatus_to_exitcode(wait_status)
    if code < 0:
        # The only core worth having is the command's.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        _raise(-code)
    # Tearing down the interpreter would only keep the caller waiting.
    os._exit(code if code >= 0 else 128 - code)


def _raise(number: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
