"""Where a partition's open jobs are held, and how they are laid out in the changelog.

A narrow job is one entry. A wide one has an entry for itself, for each task and for each workunit, so that
news costs the same whatever the job's size.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import msgspec
from msgspec.structs import replace

from streamperf.core.state import NARROW, RULES, Job, Task, Touched, Work
from streamperf.model.codec import encode_msgpack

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
            job.tasks = parts.get(path[0], job.tasks)
            yield job, path[0] in parts


class JobStore:
    """Jobs by their keys. A job's key is its alias if it has one, and else its id."""

    def __init__(self) -> None:
        self.decoded: dict[str, Job] = {}
        self._encoded: dict[str, bytes] = {}
        # The jobs that the changelog has, and whether in parts.
        self._stored: dict[str, bool] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.decoded or key in self._encoded

    def __len__(self) -> int:
        return len(self._stored)

    def __iter__(self) -> Iterator[Job]:
        yield from self.decoded.values()
        yield from map(decode_job, self._encoded.values())

    def is_stored(self, key: str) -> bool:
        return key in self._stored

    def lacking(self, keys: set[str]) -> list[str]:
        return list(keys.difference(self.decoded).difference(self._encoded))

    def get(self, key: str, horizon: float = 0.0) -> Job:
        """The job with this key, which is new if none is held."""
        job = self.decoded.get(key)
        if job is None:
            encoded = self._encoded.pop(key, None)
            job = self.decoded[key] = (
                Job(id=key, rules=RULES, horizon=horizon) if encoded is None else decode_job(encoded)
            )
        return job

    def restore(self, job: Job, in_parts: bool) -> None:
        key = job.alias or job.id
        self._stored[key] = in_parts
        self.decoded[key] = job
        if not in_parts and len(self.decoded) > MAX_DECODED:
            self._encoded[key] = encode_msgpack(self.decoded.pop(key))

    def rest(self) -> None:
        """Turn the newest narrow jobs beyond the limit back into bytes. They must have no unsaved news."""
        surplus = list(islice(reversed(self.decoded), max(0, len(self.decoded) - MAX_DECODED)))
        for key in surplus:
            if self._stored.get(key) is False:
                self._encoded[key] = encode_msgpack(self.decoded.pop(key))

    def save(self, job: Job, touched: Touched, changes: Changes) -> None:
        key = job.alias or job.id
        in_parts = self._stored.get(key, False)
        if not (in_parts or is_wide(job)):
            self._stored[key] = False
            changes[_key(key)] = encoded = encode_msgpack(job)
            if len(self.decoded) > MAX_DECODED:
                del self.decoded[key]
                self._encoded[key] = encoded
            return
        self._stored[key] = True
        changes[_key(key)] = encode_msgpack(replace(job, tasks={}))
        for name, works in (touched if in_parts else everything(job)).items():
            task = job.tasks.get(name)
            changes[_key(key, name)] = None if task is None else encode_msgpack(replace(task, works={}))
            for rank, work in works.items():
                changes[_key(key, name, rank)] = encode_msgpack(work)

    def remove(self, job: Job, former_tasks: Iterable[str], changes: Changes) -> None:
        key = job.alias or job.id
        del self.decoded[key]
        if key not in self._stored:
            return
        changes[_key(key)] = None
        if self._stored.pop(key):
            changes.update((_key(key, name), None) for name in (*former_tasks, *job.tasks))
            for name, task in job.tasks.items():
                changes.update((_key(key, name, rank), None) for rank in task.works)


def everything(job: Job) -> Touched:
    """All of a job's parts. The workunits are not copied."""
    return {name: task.works for name, task in job.tasks.items()}


def _key(*path: str | int) -> bytes:
    return encode_msgpack(("job", *path))
