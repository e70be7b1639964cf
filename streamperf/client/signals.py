"""Waiting for a blocked signal."""

import signal
from collections.abc import Set


def wait_for_signal(signals: Set[int], timeout: float) -> signal.struct_siginfo | None:
    """The next of `signals`, or None after `timeout` or sooner. They and SIGALRM must be blocked in all threads."""
    # Not sigtimedwait: if the process is suspended past the timeout, CPython returns an uninitialised result.
    signal.setitimer(signal.ITIMER_REAL, max(timeout, 1e-4))
    caught = signal.sigwaitinfo({*signals, signal.SIGALRM})
    timed_out = caught.si_signo == signal.SIGALRM and (not caught.si_pid or signal.SIGALRM not in signals)
    return None if timed_out else caught
