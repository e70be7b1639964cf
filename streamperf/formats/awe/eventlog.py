"""The event log of an AWE server or client."""

import re
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamperf.formats import units
from streamperf.formats.awe.ids import (
    DEFAULT_SOURCE,
    LATEST_ATTEMPT,
    Authority,
    clients_attempt,
    earlier_attempt,
    job_name,
    split_rank,
    split_task,
)
from streamperf.formats.awe.perf import UNKNOWN_CLIENT
from streamperf.formats.reading import ReadOptions
from streamperf.formats.versions import ranked, versioned
from streamperf.model.events import (
    Event,
    JobEnd,
    JobSubmit,
    NodeStatus,
    Status,
    TaskEnd,
    TaskReady,
    WorkCheckout,
    WorkDeliver,
    WorkDone,
    WorkQueued,
    WorkRequeue,
)
from streamperf.model.limits import MAX_WORKUNITS

REMEMBERED_JOBS = 100_000
PERMANENT_FAILURE = 42

_IGNORED = frozenset("SS SR DL QS QR JI JE PS PE PI PR AI AR WQ".split())  # noqa: SIM905
_JOB_ENDS: dict[str, Status] = {
    "JD": "finished",
    "JP": "failed",
    "JF": "failed",
    "JL": "canceled",
    "JR": "canceled",
}
# The client's codes that begin or end a phase of an attempt.
_PHASES = {"WS": "runtime", "WE": "runtime", "FI": "time_data_in", "FR": "time_data_in"}
_PHASES |= {"FO": "time_data_out", "FD": "time_data_out"}
# Values are not escaped, so only a key that is known ends one.
_KEY = re.compile(r";(jobid|task_?id|totalwork|workids?|clientid|group)=([^;]*)", re.IGNORECASE)
_LAST_SECOND = 2**32 - 1
_SHARED_LOG = "several clients share this log, so the client is unknown until the server's log is imported"


class _Workunit(NamedTuple):
    job: str
    task: str
    rank: int


@dataclass(slots=True)
class _Attempt:
    """A workunit's latest attempt, as far as this log has told of it."""

    checkout: float | None = None
    client: str = UNKNOWN_CLIENT
    ended: float | None = None
    # None for one that was lost.
    status: Status | None = None
    # The first and the last time of each phase.
    phases: dict[str, tuple[float, float]] = field(default_factory=dict)


class EventLog:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._source = options.source
        self._named = {"source": options.source or DEFAULT_SOURCE}
        self._attempts: OrderedDict[str, dict[_Workunit, _Attempt]] = OrderedDict()
        # A failure on the line before. This line says whether the workunit is queued again.
        self._failed: _Workunit | None = None
        self._is_client = False
        self._client = UNKNOWN_CLIENT
        # Whether several clients write to this log, whose lines do not say whose they are.
        self._shared = False

    def events(self, time: float, entry: str) -> list[Event]:
        """`entry` is `CODE;key=value;...`. Raises ValueError."""
        code = entry.partition(";")[0].strip()
        values = {key.lower().replace("_", ""): value.strip() for key, value in reversed(_KEY.findall(entry))}
        try:
            return self._events(code, time, values, entry)
        except KeyError as missing:
            raise ValueError(f"the {code} event has no {missing.args[0]}") from None

    def close(self) -> list[Event]:
        """What still runs at the end of a client's log is its latest attempt, for the next day's file to end."""
        running = (
            self._checkout(unit, attempt, LATEST_ATTEMPT)
            for attempts in (self._attempts.values() if self._is_client else ())
            for unit, attempt in attempts.items()
            if attempt.checkout and not attempt.ended
        )
        return [*self._settle_failure(), *running]

    def _settle_failure(self) -> list[Event]:
        """Take the failure that nothing has followed as final."""
        unit, self._failed = self._failed, None
        attempt = self._attempts.get(unit.job, {}).get(unit) if unit else None
        return [self._deliver(unit, attempt, LATEST_ATTEMPT)] if unit and attempt else []

    def _events(self, code: str, time: float, values: dict[str, str], entry: str) -> list[Event]:
        if code in _IGNORED:
            return []
        if code in _JOB_ENDS:
            return self._job_end(job_name(values["jobid"], self._source), time, code)
        if code == "JQ":
            attrs = _description(entry) | {"job_number": values["jobid"]} | self._named
            submit = JobSubmit(time=time, job=job_name(values["jobid"], self._source), attrs=attrs)
            return [versioned(submit, ranked(Authority.SUBMISSION, _LAST_SECOND - time))]
        if code in ("TQ", "TD", "TS"):
            return self._task(code, time, values)
        if code in ("CR", "CA", "CU"):
            return self._registration(code, time, values["clientid"], by_client=entry.count(";") == 1)
        if code == "WC":
            self._is_client = "workids" not in values
            client = self._client if self._is_client else values["clientid"]
            if self._is_client and self._shared:
                self._options.count(
                    "several clients share this log, so only the server's can name the one", noun="checkout"
                )
            taken = [self._workunit(name) for name in (values.get("workids") or values["workid"]).split(",")]
            return [event for unit in taken for event in self._check_out(unit, time, client)]
        if code in _PHASES:
            self._is_client = True
            phases = self._attempt(self._workunit(re.sub(" url=.*", "", values["workid"]))).phases
            phases[_PHASES[code]] = (phases.get(_PHASES[code], (time,))[0], time)
            return []
        if code in ("WD", "WF", "W!", "WR", "WP", "WI"):
            if code != "WR":
                self._is_client = code == "WI" or (code == "WD" and "clientid" not in values)
            ending = self._client_end if self._is_client else self._server_end
            return ending(self._workunit(values["workid"]), time, code)
        raise ValueError(f"{code[:20]!r} is no AWE event code")

    def _task(self, code: str, time: float, values: dict[str, str]) -> list[Event]:
        job, task = split_task(values["taskid"])
        job = job_name(job, self._source)
        if code != "TQ":
            return [self._told(TaskEnd(time=time, job=job, task=task, status="finished"))]
        try:
            total = units.count(values.get("totalwork", "1"))
        except ValueError:
            total = 0
        if not 0 < total <= MAX_WORKUNITS:
            raise ValueError(f"totalwork must be a number from 1 to {MAX_WORKUNITS:,}")
        events: list[Event] = [TaskReady(time=time, job=job, task=task, totalwork=total)]
        ranks = range(1, total + 1) if total > 1 else (0,)
        events += [WorkQueued(time=time, job=job, task=task, rank=rank) for rank in ranks]
        # Resuming a job queues its tasks again. The first time stands.
        return [versioned(event, ranked(Authority.SERVER_LOG, _LAST_SECOND - time)) for event in events]

    def _registration(self, code: str, time: float, client: str, by_client: bool) -> list[Event]:
        if code == "CA" or (code == "CR" and by_client):
            self._shared |= self._client not in (UNKNOWN_CLIENT, client)
            self._is_client, self._client = True, UNKNOWN_CLIENT if self._shared else client
            return []
        self._is_client, gone = False, code == "CU"
        return [
            NodeStatus(
                time=time, node=client, state="removed" if gone else "online", cores=1, version=int(gone)
            )
        ]

    def _check_out(self, unit: _Workunit, time: float, client: str) -> list[Event]:
        attempt = self._attempt(unit)
        repeated = (attempt.checkout, attempt.client, attempt.ended) == (time, client, None)
        earlier = (attempt.checkout or attempt.ended) and not repeated and not self._shared
        events = self._supersede(unit, time) if earlier else []
        attempt = self._attempts[unit.job][unit] = _Attempt(time, client)
        number = clients_attempt(time) if self._is_client else LATEST_ATTEMPT
        return [*events, self._checkout(unit, attempt, number)]

    def _server_end(self, unit: _Workunit, time: float, code: str) -> list[Event]:
        attempt, where = self._attempt(unit), unit._asdict()
        if code == "WR":
            # Until the next checkout takes its place, the latest attempt holds no core. It vanishes if it is
            # dated before the deliver of the one that is filed away.
            since = attempt.ended - 1 if attempt.status and attempt.ended else time
            vacant = WorkCheckout(time=since, client_id=attempt.client, cores=0, provisional=True, **where)
            precedence = self._precedence(max(time, (attempt.checkout or 0) + 1))
            return [*self._supersede(unit, time), versioned(vacant, precedence)]
        events = self._settle_failure()
        if code == "WP":
            return [*events, self._told(WorkDone(time=time, status="failed", **where))]
        attempt.ended, attempt.status = time, "finished" if code == "WD" else "failed"
        if code == "WF":
            self._failed = unit
            return events
        exit_status = PERMANENT_FAILURE if code == "W!" else None
        if attempt.checkout:
            events.append(self._checkout(unit, attempt, LATEST_ATTEMPT))
        events.append(self._deliver(unit, attempt, LATEST_ATTEMPT, exit_status))
        return [*events, self._told(WorkDone(time=time, status=attempt.status, **where))]

    def _client_end(self, unit: _Workunit, time: float, code: str) -> list[Event]:
        attempt = self._attempt(unit)
        if code == "WI" and attempt.ended is not None:
            return []
        attempt.ended = time
        attempt.status = "finished" if code == "WD" else "failed" if code == "WR" else "canceled"
        if attempt.checkout and attempt.status == "failed":
            return [self._deliver(unit, attempt, clients_attempt(attempt.checkout))]
        events = [self._deliver(unit, attempt, LATEST_ATTEMPT)]
        return [self._checkout(unit, attempt, LATEST_ATTEMPT), *events] if attempt.checkout else events

    def _job_end(self, job: str, time: float, code: str) -> list[Event]:
        events = self._settle_failure()
        # A suspended job may be resumed, and its attempts are then superseded.
        for attempt in (
            self._attempts.get(job, {}) if code == "JP" else self._attempts.pop(job, {})
        ).values():
            attempt.ended = attempt.ended or time
        end = JobEnd(time=time, job=job, status=_JOB_ENDS[code])
        # Old jobs are deleted too, and that does not change how they ended.
        deleted = code in ("JL", "JR")
        return [*events, versioned(end, ranked(0, _LAST_SECOND - time)) if deleted else self._told(end)]

    def _supersede(self, unit: _Workunit, time: float) -> list[Event]:
        """File the latest attempt under a number of its own."""
        attempt = self._attempts[unit.job].pop(unit)
        if self._failed == unit:
            self._failed = None
        attempt.ended = attempt.ended or time
        number = earlier_attempt(attempt.ended)
        events = [self._checkout(unit, attempt, number)] if attempt.checkout else []
        if attempt.status is not None:
            events.append(self._deliver(unit, attempt, number))
        return [*events, WorkRequeue(time=attempt.ended, attempt=number, **unit._asdict())]

    def _checkout(self, unit: _Workunit, attempt: _Attempt, number: int) -> Event:
        assert attempt.checkout is not None
        event = WorkCheckout(
            time=attempt.checkout, attempt=number, client_id=attempt.client, **unit._asdict()
        )
        certain = attempt.status == "finished" and attempt.client != UNKNOWN_CLIENT
        if self._is_client:
            event.attrs = self._named
            event.provisional = not certain and number in (LATEST_ATTEMPT, clients_attempt(attempt.checkout))
        # A little more lets it replace a vacant checkout of the same second.
        return versioned(event, self._precedence(attempt.checkout + 1 + certain, certain))

    def _deliver(
        self, unit: _Workunit, attempt: _Attempt, number: int, exit_status: int | None = None
    ) -> Event:
        assert attempt.ended is not None
        measured: dict[str, Any] = {
            name: max(0, end - start) for name, (start, end) in attempt.phases.items()
        }
        event = WorkDeliver(
            time=attempt.ended,
            attempt=number,
            status=attempt.status,
            exit_status=0 if attempt.status == "finished" else exit_status,
            **unit._asdict() | measured,
        )
        if self._is_client and attempt.client == UNKNOWN_CLIENT and attempt.checkout:
            # The checkout will be the server's, by another clock.
            event.wallclock = max(0, attempt.ended - attempt.checkout)
        success = bool(attempt.checkout) and attempt.status == "finished"
        return versioned(event, self._precedence(attempt.ended, success))

    def _told(self, event: Event) -> Event:
        return versioned(event, self._precedence(event.time))

    def _precedence(self, time: float, success: bool = False) -> int:
        """A client knows a success better than the server does, but not whether a failure was the last."""
        if not self._is_client:
            return ranked(Authority.SERVER_LOG, time)
        return ranked(Authority.CLIENT_SUCCESS if success else Authority.HEARSAY, time)

    def _workunit(self, work_id: str) -> _Workunit:
        task_id, rank = split_rank(work_id.strip())
        job, task = split_task(task_id)
        return _Workunit(job_name(job, self._source), task, rank)

    def _attempt(self, unit: _Workunit) -> _Attempt:
        attempts = self._attempts.setdefault(unit.job, {})
        self._attempts.move_to_end(unit.job)
        if len(self._attempts) > REMEMBERED_JOBS:
            self._attempts.popitem(last=False)
        return attempts.setdefault(unit, _Attempt())


def _description(entry: str) -> dict[str, str]:
    """A submission ends with a name, a project and a user. Read from the right, a name can forge neither."""
    attrs = {}
    for key, attribute in (("user", "owner"), ("project", "project"), ("name", "name")):
        before, found, value = entry.partition(";name=") if key == "name" else entry.rpartition(f";{key}=")
        if found:
            entry, attrs[attribute] = before, value
    return {key: value for key, value in attrs.items() if value}
