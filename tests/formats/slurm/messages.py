"""Messages as Slurm's jobcomp/kafka plugin builds them, for the job of `tests.formats.slurm.sacct.dumps`."""

import json

STARTED = {
    "jobid": 7,
    "cluster": "hpc",
    "username": "ana",
    "user_id": 1001,
    "groupname": None,
    "group_id": 100,
    "job_name": "sim",
    "partition": "short",
    "nodes": "n[1-2]",
    "total_cpus": 4,
    "state": None,
    "@submit": "2024-03-05T10:00:00",
    "@start": "2024-03-05T10:01:00",
    "time_limit": 3600,
    "tres_alloc": "cpu=4,mem=8G,node=2,gres/gpu=1",
}
FINISHED = STARTED | {"@end": "2024-03-05T10:11:00", "elapsed": 600, "state": "COMPLETED", "exit_code": "0:0"}


def message(fields, **changes):
    return json.dumps(fields | changes).encode()
