"""A subscription as JSON lines."""

import os
import re
import select
import signal
import subprocess
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec

from streamperf.client.subscribe.subscriber import Deleted, Subscription
from streamperf.errors import StreamperfError
from streamperf.formats.awe import to_awe
from streamperf.model.codec import encode_json

# DEL, the C1 controls and Unicode's line separators, in UTF-8. JSON lets them through, and some readers obey them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


class Selection(NamedTuple):
    """Which records become lines, and whether in the AWE server's dialect."""

    jobs: Collection[str] = ()
    owners: Collection[str] = ()
    awe: bool = False

    def lines(self, records: Subscription[Any]) -> Iterator[bytes]:
        for record in records:
            if self.jobs and _names(record).isdisjoint(self.jobs):
                continue
            if isinstance(record, Deleted):
                yield _line({"deleted": True, **msgspec.to_builtins(record)})
            elif not self.owners or record.owner in self.owners:
                yield _line(to_awe(record) if self.awe else record)


def print_lines(records: Subscription[Any], selection: Selection, out: int) -> bool:
    """Write to the descriptor `out` until the records end, and say whether its reader stayed until then."""
    # The lines outlive the block, so that no signal interrupts the closing of their generator.
    closed, lines = threading.Event(), selection.lines(records)
    try:
        with _stoppable(records):
            threading.Thread(target=_interrupt_when_closed, args=(out, closed), daemon=True).start()
            for line in lines:
                # Unbuffered, so that a group never passes a line that was not written.
                while line:
                    line = line[os.write(out, line) :]
    except (BrokenPipeError, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) and not closed.is_set():
            raise
        return False
    return True


def hand_lines(records: Subscription[Any], selection: Selection, argv: Sequence[str]) -> None:
    """Run `argv` for each record, with the line on its stdin. A group passes a record only once that has succeeded."""
    with _stoppable(records):
        for line in selection.lines(records):
            if status := subprocess.run(argv, input=line).returncode:
                fate = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
                raise StreamperfError(f"{argv[0]} {fate}. A group resumes with the record that it was given.")


@contextmanager
def _stoppable(records: Subscription[Any]) -> Iterator[None]:
    """Open the subscription. SIGTERM acts as Ctrl-C, but never on the saving of a group's progress at the end."""
    reading = True

    def interrupt(number: int, frame: object) -> None:
        nonlocal reading
        if reading:
            reading = False
            raise KeyboardInterrupt

    # The handler stays: Python reports a signal that is ignored while on its way as an error.
    signal.signal(signal.SIGTERM, interrupt)
    with records:
        try:
            yield
        finally:
            reading = False


def _names(record: Any) -> set[str]:
    """A job goes by its id, and by its scheduler's number."""
    number = (getattr(record, "attrs", None) or {}).get("job_number", record.job)
    return {str(name) for name in (record.job, number) if name is not None}


def _line(record: object) -> bytes:
    return _CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encode_json(record)) + b"\n"


def _interrupt_when_closed(out: int, closed: threading.Event) -> None:
    """On a quiet topic no write would find out that `head` has left."""
    watch = select.poll()
    watch.register(out, select.POLLERR)
    watch.poll()
    closed.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
