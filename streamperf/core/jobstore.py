"""Where a partition's open jobs are held, and how they are laid out in the changelog.

A narrow job is one entry. A wide one has an entry for itself, for each task and for each workunit, so that
news costs the same whatever the job's size.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import msgspec
from msgspec.structs import replace

from streamperf.core.state import Job, Task, Touched, Work
from streamperf.model.codec import encode_msgpack

# The most tasks and workunits of a narrow job.
NARROW = 40
# Beyond this many jobs, narrow ones wait as bytes, which take a quarter of the memory.
MAX_DECODED = 2000

# Changelog entries by key. None deletes one.
Changes = dict[bytes, bytes | None]

decode_job = msgspec.msgpack.Decoder(Job).decode
_decode_task = msgspec.msgpack.Decoder(Task).decode
_decode_work = msgspec.msgpack.Decoder(Work).decode


def is_wide(job: Job) -> bool:
    return len(job.tasks) + job.workunits > NARROW


def read_jobs(entries: Mapping[bytes, bytes]) -> Iterator[tuple[Job, bool]]:
    """Each open job in a partition's changelog, and whether it is stored in parts."""
    keys = {key: path[1:] for key in entries if (path := msgspec.msgpack.decode(key))[0] == "job"}
    parts: dict[str, dict[str, Task]] = {}
    for key, path in keys.items():
        if len(path) == 2:
            parts.setdefault(path[0], {})[path[1]] = _decode_task(entries[key])
    for key, path in keys.items():
        if len(path) == 3:
            parts[path[0]][path[1]].works[path[2]] = _decode_work(entries[key])
    for key, path in keys.items():
        if len(path) == 1:
            job = decode_job(entries[key])
            job.tasks = parts.get(job.id, job.tasks)
            yield job, job.id in parts


class JobStore:
    def __init__(self) -> None:
        self.decoded: dict[str, Job] = {}
        self._encoded: dict[str, bytes] = {}
        # The jobs that the changelog has, and whether in parts.
        self._stored: dict[str, bool] = {}

    def __contains__(self, job_id: str) -> bool:
        return job_id in self.decoded or job_id in self._encoded

    def __len__(self) -> int:
        return len(self._stored)

    def get(self, job_id: str) -> Job:
        """The job with this id, which is new if none is held."""
        job = self.decoded.get(job_id)
        if job is None:
            encoded = self._encoded.pop(job_id, None)
            job = self.decoded[job_id] = Job(id=job_id) if encoded is None else decode_job(encoded)
        return job

    def restore(self, job: Job, in_parts: bool) -> None:
        self._stored[job.id] = in_parts
        self.decoded[job.id] = job
        if not in_parts and len(self.decoded) > MAX_DECODED:
            self._encoded[job.id] = encode_msgpack(self.decoded.pop(job.id))

    def rest(self) -> None:
        """Turn the newest narrow jobs beyond the limit back into bytes. They must have no unsaved news."""
        surplus = list(islice(reversed(self.decoded), max(0, len(self.decoded) - MAX_DECODED)))
        for job_id in surplus:
            if self._stored.get(job_id) is False:
                self._encoded[job_id] = encode_msgpack(self.decoded.pop(job_id))

    def save(self, job: Job, touched: Touched, changes: Changes) -> None:
        in_parts = self._stored.get(job.id, False)
        if not (in_parts or is_wide(job)):
            self._stored[job.id] = False
            changes[_key(job.id)] = encoded = encode_msgpack(job)
            if len(self.decoded) > MAX_DECODED:
                del self.decoded[job.id]
                self._encoded[job.id] = encoded
            return
        self._stored[job.id] = True
        changes[_key(job.id)] = encode_msgpack(replace(job, tasks={}))
        for name, works in (touched if in_parts else _everything(job)).items():
            task = job.tasks.get(name)
            changes[_key(job.id, name)] = None if task is None else encode_msgpack(replace(task, works={}))
            for rank, work in works.items():
                changes[_key(job.id, name, rank)] = encode_msgpack(work)

    def remove(self, job: Job, former_tasks: Iterable[str], changes: Changes) -> None:
        del self.decoded[job.id]
        if job.id not in self._stored:
            return
        changes[_key(job.id)] = None
        if self._stored.pop(job.id):
            changes.update((_key(job.id, name), None) for name in (*former_tasks, *job.tasks))
            for name, task in job.tasks.items():
                changes.update((_key(job.id, name, rank), None) for rank in task.works)


def _everything(job: Job) -> Touched:
    return {name: task.works for name, task in job.tasks.items()}


def _key(*path: str | int) -> bytes:
    return encode_msgpack(("job", *path))
