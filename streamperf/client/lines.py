"""A subscription as JSON lines."""

import os
import re
import select
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec

from streamperf.client.subscriber import Deleted, Subscription
from streamperf.model.codec import encode_json

# DEL and the C1 controls, in UTF-8. JSON lets them through, and a terminal would obey them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]")


def print_lines(
    records: Subscription[Any], out: int, jobs: Collection[str], owners: Collection[str], awe: bool
) -> None:
    """Write to the descriptor `out` until the records end, its reader leaves, or Ctrl-C or SIGTERM comes."""
    if awe:
        from streamperf.formats.awe import to_awe
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError), records:
        threading.Thread(target=_interrupt_when_closed, args=(out,), daemon=True).start()
        try:
            for record in records:
                if jobs and not _names(record) & set(jobs):
                    continue
                if isinstance(record, Deleted):
                    _write(out, {"deleted": True, **msgspec.to_builtins(record)})
                elif not owners or record.owner in owners:
                    _write(out, to_awe(record) if awe else record)
        finally:
            # Nothing may now interrupt saving the group's progress, which has a timeout of its own.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _names(record: Any) -> set[str]:
    """A job goes by its id, and by its scheduler's number."""
    number = (getattr(record, "attrs", None) or {}).get("job_number", record.job)
    return {record.job, str(number)}


def _write(out: int, record: object) -> None:
    # Unbuffered, so that a group never passes a line that was not written.
    line = _CONTROLS.sub(lambda found: b"\\u%04x" % found[0][-1], encode_json(record)) + b"\n"
    while line:
        line = line[os.write(out, line) :]


def _interrupt_when_closed(out: int) -> None:
    """On a quiet topic no write would find out that `head` has left."""
    watch = select.poll()
    watch.register(out, select.POLLERR)
    watch.poll()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
