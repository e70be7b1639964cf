"""A subscription as JSON lines."""

import os
import re
import select
import signal
import threading
from collections.abc import Collection
from typing import Any

import msgspec

from streamperf.client.subscribe.subscriber import Deleted, Subscription
from streamperf.formats.awe import to_awe
from streamperf.model.codec import encode_json

# DEL, the C1 controls and Unicode's line separators, in UTF-8. JSON lets them through, and some readers obey them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


def print_lines(
    records: Subscription[Any], out: int, jobs: Collection[str], owners: Collection[str], awe: bool
) -> None:
    """Write to the descriptor `out` until the records end or its reader leaves. SIGTERM acts as Ctrl-C."""
    closed = threading.Event()
    signal.signal(signal.SIGTERM, _interrupt_once)
    try:
        with records:
            threading.Thread(target=_interrupt_when_closed, args=(out, closed), daemon=True).start()
            try:
                for record in records:
                    if jobs and _names(record).isdisjoint(jobs):
                        continue
                    if isinstance(record, Deleted):
                        _write(out, {"deleted": True, **msgspec.to_builtins(record)})
                    elif not owners or record.owner in owners:
                        _write(out, to_awe(record) if awe else record)
            finally:
                # Saving the group's progress comes next, and has a timeout of its own.
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except (BrokenPipeError, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) and not closed.is_set():
            raise


def _interrupt_once(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _names(record: Any) -> set[str]:
    """A job goes by its id, and by its scheduler's number."""
    number = (getattr(record, "attrs", None) or {}).get("job_number", record.job)
    return {record.job, str(number)}


def _write(out: int, record: object) -> None:
    # Unbuffered, so that a group never passes a line that was not written.
    line = _CONTROLS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encode_json(record)) + b"\n"
    while line:
        line = line[os.write(out, line) :]


def _interrupt_when_closed(out: int, closed: threading.Event) -> None:
    """On a quiet topic no write would find out that `head` has left."""
    watch = select.poll()
    watch.register(out, select.POLLERR)
    watch.poll()
    closed.set()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
