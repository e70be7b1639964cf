"""The invented jobs of the simulated cluster, and what their attempts use. Pure."""

from random import Random
from typing import Any, NamedTuple

from streamperf.model.attrs import Usage

MB, GB = 2**20, 2**30
POOL_WEIGHTS = {"bio": 3.0, "physics": 2.0}


class Stage(NamedTuple):
    name: str
    workunits: tuple[int, int]  # the fewest and the most
    cores: int
    seconds: float  # typical, as are the sizes
    memory: int
    input_size: int
    gpus: int = 0


class Workflow(NamedTuple):
    name: str
    pool: str
    queue: str
    owners: tuple[str, ...]
    stages: tuple[Stage, ...]


WORKFLOWS = (
    Workflow(
        "variants",
        "bio",
        "batch.q",
        ("sim-bio1", "sim-bio2"),
        (
            Stage("trim", (1, 1), 2, 4, 1 * GB, 400 * MB),
            Stage("align", (8, 24), 4, 18, 6 * GB, 300 * MB),
            Stage("call", (4, 8), 2, 10, 3 * GB, 150 * MB),
            Stage("merge", (1, 1), 1, 3, 1 * GB, 80 * MB),
        ),
    ),
    Workflow(
        "metagenome",
        "bio",
        "bigmem.q",
        ("sim-bio2", "sim-bio3"),
        (
            Stage("assemble", (2, 6), 8, 30, 24 * GB, 900 * MB),
            Stage("annotate", (10, 30), 2, 12, 2 * GB, 60 * MB),
        ),
    ),
    Workflow(
        "detector",
        "physics",
        "batch.q",
        ("sim-phys1", "sim-phys2"),
        (
            Stage("generate", (16, 40), 1, 20, 500 * MB, 5 * MB),
            Stage("reconstruct", (6, 12), 4, 14, 4 * GB, 500 * MB),
            Stage("histogram", (1, 1), 1, 3, 500 * MB, 40 * MB),
        ),
    ),
    Workflow(
        "lattice", "physics", "long.q", ("sim-phys3",), (Stage("solve", (1, 3), 16, 45, 12 * GB, 20 * MB),)
    ),
    Workflow(
        "folding", "bio", "gpu.q", ("sim-bio3",), (Stage("predict", (1, 3), 4, 45, 8 * GB, 50 * MB, 1),)
    ),
)

STRAGGLER_CHANCE = 0.02
NETWORK_BYTES_PER_SECOND = 250 * MB


def requests(stage: Stage) -> dict[str, Any]:
    """What a careful user asks for: well over what the stage needs."""
    return {"req_cores": stage.cores, "req_memory": 2 * stage.memory, "req_time": 5 * stage.seconds + 30}


def measure(stage: Stage, slowness: float, random: Random) -> dict[str, Any]:
    """The measured fields of one attempt's `work.deliver`, on a node that takes `slowness` times as long."""
    work = stage.seconds * random.lognormvariate(0, 0.25) * slowness
    runtime = work * (random.uniform(2.5, 4) if random.random() < STRAGGLER_CHANCE else 1)
    size_in = int(stage.input_size * random.uniform(0.6, 1.4))
    size_out = int(size_in * random.uniform(0.2, 0.9))
    memory = int(stage.memory * random.uniform(0.5, 1))
    cpu = work * stage.cores * random.uniform(0.7, 0.98)
    stage_in, stage_out = (0.2 + size / NETWORK_BYTES_PER_SECOND for size in (size_in, size_out))
    return {
        "wallclock": round(stage_in + runtime + stage_out, 3),
        "runtime": round(runtime, 3),
        "time_data_in": round(stage_in, 3),
        "time_data_out": round(stage_out, 3),
        "max_mem_usage": memory,
        "size_infile": (size_in,),
        "size_outfile": (size_out,),
        "usage": Usage(
            ru_utime=round(cpu * 0.95, 3),
            ru_stime=round(cpu * 0.05, 3),
            ru_maxrss=memory // 1024,
            maxvmem=memory,
            mem=round(cpu * memory / GB, 3),
            io=round((size_in + size_out) / GB, 3),
            iow=round(runtime - work, 3),
        ),
    }
