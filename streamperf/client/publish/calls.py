"""One typed call for each event."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from streamperf.model import events as model
from streamperf.model.attrs import Usage
from streamperf.model.events import NodeState, Status

Name = str | int
Sizes = Sequence[int]
Attrs = dict[str, Any]


class EventCalls(ABC):
    """Each call checks its event, raises InvalidEvent if it is bad, and otherwise queues it and returns.

    `time` defaults to now.
    """

    @abstractmethod
    def _call(self, kind: type[model.Event], arguments: dict[str, Any]) -> None:
        """Publish the event whose fields are a method's `arguments`."""

    def job_submit(
        self,
        job: Name,
        *,
        tasks: Sequence[Name] = (),
        held: bool = False,
        open: bool = False,
        attrs: Attrs | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A job entered the system. An `open` one ends only with its `job_end`."""
        self._call(model.JobSubmit, locals())

    def job_release(self, job: Name, *, time: float | None = None, version: int = 0) -> None:
        """A held job may now run."""
        self._call(model.JobRelease, locals())

    def job_end(
        self,
        job: Name,
        *,
        status: Status | None = None,
        events: int | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A job is over. `events` is how many distinct events it has, this one included."""
        self._call(model.JobEnd, locals())

    def job_retract(
        self, job: Name, *, reason: str = "", time: float | None = None, version: int = 0
    ) -> None:
        """Erase all that a job has. Events that arrive after this count anew."""
        self._call(model.JobRetract, locals())

    def task_ready(
        self,
        job: Name,
        task: Name = "0",
        *,
        totalwork: int = 1,
        size_infile: Sizes = (),
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A task was queued, as `totalwork` workunits."""
        self._call(model.TaskReady, locals())

    def task_end(
        self,
        job: Name,
        task: Name = "0",
        *,
        status: Status | None = None,
        size_outfile: Sizes = (),
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A task is over."""
        self._call(model.TaskEnd, locals())

    def work_queued(
        self, job: Name, task: Name = "0", rank: int = 0, *, time: float | None = None, version: int = 0
    ) -> None:
        """A workunit was queued."""
        self._call(model.WorkQueued, locals())

    def work_checkout(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        client_id: Name,
        cores: int | None = 1,
        nodes: Sequence[Name] = (),
        resources: dict[str, float] | None = None,
        heartbeat: float | None = None,
        attrs: Attrs | None = None,
        provisional: bool = False,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A client took a workunit. `cores=None` means unknown."""
        self._call(model.WorkCheckout, locals())

    def work_alive(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """An attempt is still running."""
        self._call(model.WorkAlive, locals())

    def work_suspend(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """An attempt was stopped, and holds nothing until it resumes."""
        self._call(model.WorkSuspend, locals())

    def work_resume(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A suspended attempt goes on."""
        self._call(model.WorkResume, locals())

    def work_measure(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        *,
        step: Name = "0",
        runtime: float | None = None,
        time_data_in: float = 0.0,
        time_data_out: float = 0.0,
        max_mem_usage: int | None = None,
        size_predata: Sizes = (),
        size_infile: Sizes = (),
        size_outfile: Sizes = (),
        usage: Usage | dict[str, float] | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """Measurements of one step inside an attempt that someone else reports. It bills nothing itself."""
        self._call(model.WorkMeasure, locals())

    def work_deliver(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        exit_status: int | None = 0,
        status: Status | None = None,
        reason: str = "",
        wallclock: float | None = None,
        suspended: float = 0.0,
        runtime: float | None = None,
        time_data_in: float = 0.0,
        time_data_out: float = 0.0,
        max_mem_usage: int | None = None,
        size_predata: Sizes = (),
        size_infile: Sizes = (),
        size_outfile: Sizes = (),
        usage: Usage | dict[str, float] | None = None,
        attrs: Attrs | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A client finished an attempt. `exit_status=None` means unknown."""
        self._call(model.WorkDeliver, locals())

    def work_requeue(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        attempt: int = 1,
        *,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """The server gave an attempt up."""
        self._call(model.WorkRequeue, locals())

    def work_done(
        self,
        job: Name,
        task: Name = "0",
        rank: int = 0,
        *,
        status: Status | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """The server's last word on a workunit."""
        self._call(model.WorkDone, locals())

    def node_status(
        self,
        node: Name,
        state: NodeState,
        *,
        cores: int,
        reachable: bool = True,
        heartbeat: float | None = None,
        resources: dict[str, float] | None = None,
        time: float | None = None,
        version: int = 0,
    ) -> None:
        """A node's state from this moment on."""
        self._call(model.NodeStatus, locals())

    def node_retract(
        self, node: Name, *, reason: str = "", time: float | None = None, version: int = 0
    ) -> None:
        """Erase all that a node has reported. Reports that arrive after this count anew."""
        self._call(model.NodeRetract, locals())

    def pool_weight(self, pool: Name, weight: float, *, time: float | None = None, version: int = 0) -> None:
        """A pool's share of the online cores from this moment on."""
        self._call(model.PoolWeight, locals())
