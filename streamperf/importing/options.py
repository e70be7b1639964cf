"""What the user said about the files to import."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamperf.formats.reading import Recall


@dataclass(frozen=True)
class ImportOptions:
    # Recognised from each file's content if None.
    format: str | None = None
    source: str | None = None
    timezone: tzinfo | None = None
    columns: tuple[str, ...] | None = None
    # Seconds of the trace to replay each second. None is as fast as possible.
    speed: float | None = None
    follow: bool = False
    recall: "Recall | None" = None
