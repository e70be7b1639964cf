"""What a job asked for with `-l`."""

import re
from collections.abc import Container, Mapping
from functools import lru_cache
from typing import NamedTuple

# Grid Engine has no name of its own for GPUs. These are the ones that sites use.
GPU_NAMES = ("gpu", "gpus", "ngpus", "num_gpus", "gpu_card", "nvidia_gpu")
_GPU_TYPE_NAMES = ("gpu_type", "gpu_model")
_TIME_NAMES = ("h_rt", "s_rt")
_MEMORY_NAMES = ("h_vmem", "h_rss", "m_mem_free", "mem_free", "virtual_free", "s_vmem")

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SIZE = re.compile(rf"({_NUMBER})([kmgtKMGT]?)", re.ASCII)
_CLOCK = re.compile(r"(\d{0,6}):(\d{0,9}):(\d{0,9})|(\d{1,10})(?:\.\d+)?", re.ASCII)
# A resource map may name the devices that it wants, as in `gpu=2(A100)`.
_AMOUNT = re.compile(r"(\d{1,6}(?:\.\d{1,15})?)(?:\(.*)?", re.ASCII)
_BYTES = {"": 1} | {
    letter: base**power
    for base, letters in ((1000, "kmgt"), (1024, "KMGT"))
    for power, letter in enumerate(letters, 1)
}
_MAX_BYTES = 10**18


class Requests(NamedTuple):
    seconds: int = 0
    bytes_per_slot: int = 0
    gpu_name: str = ""
    # None where the request is no number, as in `gpu=true`.
    gpu_amount: float | None = 0
    gpu_type: str = ""

    def memory(self, slots: int) -> int:
        total = self.bytes_per_slot * slots
        return total if 0 < total <= _MAX_BYTES else 0

    def gpus(self, slots: int, per_slot: Container[str] = ()) -> float:
        """Only the cluster's configuration says whether a request is for each slot. A fraction always is."""
        amount = self.gpu_amount or 0
        if self.gpu_name in per_slot or amount % 1:
            amount = round(amount * slots, 2)
        return int(amount) if amount % 1 == 0 else amount


def from_resources(resources: Mapping[str, str]) -> Requests:
    def first(names: tuple[str, ...], pattern: re.Pattern[str]) -> re.Match[str] | None:
        return next(filter(None, (pattern.fullmatch(resources.get(name, "-")) for name in names)), None)

    seconds = memory = 0
    if clock := first(_TIME_NAMES, _CLOCK):
        hours, minutes, rest, plain = (int(part or 0) for part in clock.groups())
        seconds = hours * 3600 + minutes * 60 + rest + plain
    if size := first(_MEMORY_NAMES, _SIZE):
        memory = round(float(size[1]) * _BYTES[size[2]])
    gpu_name = next((name for name in GPU_NAMES if name in resources), "")
    amount = _AMOUNT.fullmatch(resources.get(gpu_name, "0").lower().replace("false", "0"))
    gpu_type = next((resources[name] for name in _GPU_TYPE_NAMES if name in resources), "")
    return Requests(seconds, memory, gpu_name, float(amount[1]) if amount else None, gpu_type)


@lru_cache(maxsize=4096)
def from_category(category: str) -> Requests:
    """The hard requests in a record's category, such as `-l h_rt=600,gpu=1 -soft -l h_vmem=2G -pe smp 4`."""
    resources: dict[str, str] = {}
    hard = True
    words = category.split()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word in ("-hard", "-soft", "-scope"):
            hard = word != "-soft"
        elif word == "-l" and hard:
            for name, _, value in (item.partition("=") for item in following.split(",") if item):
                # The whole job's scope comes before that of its master task.
                resources.setdefault(name.lower(), value)
    return from_resources(resources)
