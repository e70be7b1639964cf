"""The formats that can be imported, and telling them apart by content."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from streamperf.formats.reading import Format

# In the order in which they are tried. A GWF row starts as an SWF row does, so it comes first.
FORMATS = ("sacct-json", "events", "gwf", "swf", "sge", "pbs", "lsf", "awe", "nextflow", "sacct")
_MODULES = {"sacct": "slurm.sacct", "sacct-json": "slurm.sacct_json"}


def load_format(name: str) -> "Format":
    return cast("Format", importlib.import_module(f"streamperf.formats.{_MODULES.get(name, name)}"))


def recognise_format(head: Sequence[str]) -> str | None:
    """The name of the format whose files start with these lines."""
    return next((name for name in FORMATS if load_format(name).recognise(head)), None)
