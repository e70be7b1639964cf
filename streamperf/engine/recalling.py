"""Marking the jobs that release 05851cc sealed and then forgot, so that their events are not billed again."""

from collections.abc import AsyncIterator, Callable, Container
from itertools import islice

from streamperf.core.generations import forgotten_job
from streamperf.engine.archiving import Archive
from streamperf.model.codec import decode_record, encode_msgpack
from streamperf.model.records import RECORD_VERSION, JobPerf
from streamperf.settings import Settings
from streamperf.state.books import open_books

JOBS_AT_ONCE = 10_000


async def marks_of_forgotten(
    settings: Settings,
    partition: int,
    held: Container[str],
    archive: Archive,
    on_progress: Callable[[], None],
) -> AsyncIterator[dict[str, bytes]]:
    """What to archive, a transaction's worth at a time. That release kept every job's row on `job-perf`."""
    ends: dict[str, int] = {}
    async with open_books(settings) as books:
        async for records in books.read("job-perf", partition):
            for record in records:
                if record.value is None:
                    ends.pop(record.key.decode(), None)
                else:
                    row = decode_record(record.value, JobPerf, RECORD_VERSION)
                    # The row's times are rounded down.
                    ends[row.id] = max(row.end, row.start, row.queued) + 1
            on_progress()
    closed = (job_id for job_id in ends if job_id not in held)
    while ids := list(islice(closed, JOBS_AT_ONCE)):
        known = await archive.fetch(ids)
        yield {
            job_id: encode_msgpack(forgotten_job(job_id, ends[job_id] + settings.remember))
            for job_id in ids
            if job_id not in known
        }
        on_progress()
