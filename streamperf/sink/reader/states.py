"""Which folders make up the books, and where they stand together."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from streamperf.errors import StreamperfError
from streamperf.sink.database import FolderState, NoSinkFolder
from streamperf.sink.slices import Slice, absent, slices_in


def every_slice(books: Path) -> list[Slice]:
    slices = slices_in(books)
    if missing := absent(slices):
        raise NoSinkFolder(
            f"{missing[0].folder_in(books)} is missing, so these books are not whole. Mount or restore it, or "
            f"start its sink with --slice {missing[0].number}/{missing[0].of}."
        )
    return slices


def together(books: Path, states: Mapping[Slice, FolderState]) -> FolderState:
    """The origin, the offsets and the number of jobs of all. The rest is the first one's."""
    for expected, state in states.items():
        if state.slice != expected and (state.origin or state.entries):
            raise StreamperfError(
                f"{expected.folder_in(books)} holds {state.slice}, not {expected}, so any total would be wrong. "
                "Give as --out the folder that has every slice, under the names that the sinks gave them."
            )
    origins = {state.origin for state in states.values()} - {None}
    if len(origins) > 1:
        raise StreamperfError(f"the slices in {books} were written from different clusters, or Kafkas.")
    return replace(
        next(iter(states.values())),
        origin=next(iter(origins), None),
        offsets={number: at for state in states.values() for number, at in state.offsets.items()},
        jobs=sum(state.jobs for state in states.values()),
    )
