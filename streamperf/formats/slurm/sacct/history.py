"""What the rows of one job say together that none says alone. It only adds facts, so pieces of a dump agree."""

from collections import OrderedDict
from typing import Any

from xxhash import xxh3_64_hexdigest

from streamperf.formats.slurm.runs import MAY_RUN_AGAIN, Run, requeue_event
from streamperf.model.events import Event, JobRetract

REMEMBERED = 100_000
# Slurm forgets an ended job after MinJobAge, five minutes by default, and cannot requeue it after that.
REQUEUE_WINDOW = 600


class Recent(OrderedDict[Any, Any]):
    def keep(self, key: object, value: object) -> None:
        self[key] = value
        if len(self) > REMEMBERED:
            self.popitem(last=False)


class History:
    def __init__(self) -> None:
        # Runs that a node's failure or a preemption ended, which does not say whether they were requeued.
        self._interrupted = Recent()
        # The submit and the final end of plain jobs, by their id.
        self._lives = Recent()

    def requeues(self, run: Run, job: str) -> list[Event]:
        """The requeue of an earlier run, if this row is what came of it."""
        earlier = self._interrupted.get((job, run.id)) if self._interrupted else None
        if run.state in MAY_RUN_AGAIN and run.start is not None and run.end is not None:
            self._interrupted.keep((job, run.id), run)
        if earlier is None or run.first_seen < earlier.end or run.start == earlier.start:
            return []
        return [] if earlier.state in ("REQUEUED", "RESIZING") else [requeue_event(earlier, job)]

    def former_ids(self, run: Run, job: str) -> list[Event]:
        """Nothing, unless the number has come back within one period, after its job had ended for good.

        Books of the first release have one of the two under an id made of its exact submit time, whichever
        stood later in the dump. Both are runs of `job` now, so that id is retracted.
        """
        if not run.is_plain:
            return []
        submit, end = run.first_seen, run.end if run.is_last else None
        other_submit, other_end = self._lives.get(job, (submit, end))
        if (other_end and submit > max(other_end, other_submit) + REQUEUE_WINDOW) or (
            end and other_submit > max(end, submit) + REQUEUE_WINDOW
        ):
            return [_retraction(run, time) for time in (submit, other_submit)]
        self._lives.keep(job, (min(submit, other_submit), end or other_end))
        return []


def _retraction(run: Run, submit: float) -> JobRetract:
    digest = xxh3_64_hexdigest(f"{submit} {run.attrs.get('owner', '')}".encode())
    job = f"{run.source}:{run.id.number}:{digest[:8]}"
    return JobRetract(time=submit, job=job, reason="its runs are now booked under another id")
