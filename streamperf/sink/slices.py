"""Several sinks that split the partitions, each with a folder of its own inside the books' folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from streamperf.errors import StreamperfError
from streamperf.sink.files import DATABASE

_NAME = re.compile(r"slice-([1-9]\d{0,3})-of-([1-9]\d{0,3})")


class Slice(Struct, frozen=True, order=True):
    """Every `of`th partition, starting with the `number`th."""

    number: int = 1
    of: int = 1

    def __str__(self) -> str:
        return "all partitions" if self == WHOLE else f"slice {self.number}/{self.of}"

    def has(self, partition: int) -> bool:
        return partition % self.of == self.number - 1

    def folder_in(self, books: Path) -> Path:
        return books if self == WHOLE else books / f"slice-{self.number}-of-{self.of}"

    def books_of(self, folder: Path) -> Path:
        return folder if self == WHOLE else folder.parent


WHOLE = Slice()


def absent(slices: Iterable[Slice]) -> list[Slice]:
    """Those that would make these whole."""
    present = set(slices)
    every = {Slice(number, of) for of in {one.of for one in present} for number in range(1, of + 1)}
    return sorted(every - present)


def slices_in(books: Path, *more: Slice) -> list[Slice]:
    """Those that have a folder there, with `more`. They must all be of one division."""
    names = filter(None, (_NAME.fullmatch(path.name) for path in books.glob("slice-*")))
    found = {Slice(int(name[1]), int(name[2])) for name in names}.union(more)
    if (books / DATABASE).exists():
        found.add(WHOLE)
    if len(counts := sorted({one.of for one in found})) > 1:
        raise StreamperfError(
            f"{books} cannot hold books that are split among {counts[0]} and among {counts[1]} sinks. "
            "To change the number of sinks, give them a new --out, which they fill from Kafka."
        )
    return sorted(found) or [WHOLE]
