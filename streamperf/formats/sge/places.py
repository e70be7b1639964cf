"""Where a cluster keeps its accounting files."""

import glob
import os
import re
from pathlib import Path

_ROTATION_SUFFIX = re.compile(r"[.-](\d[\d._-]*)(\.gz)?")


def own_files(root: str) -> list[Path]:
    """Where Grid Engine writes its accounting, and where Open Cluster Scheduler does."""
    common = Path(root, os.environ.get("SGE_CELL") or "default", "common")
    return [common / "accounting", common / "accounting.jsonl"]


def cluster_name(common: Path) -> str:
    """What the cell with this `common` folder is called, or nothing. Debian's cells have no name."""
    try:
        return (common / "cluster_name").read_text(errors="replace").strip()
    except OSError:
        return ""


def with_rotated(path: Path) -> list[Path]:
    """Files such as NAME.1, NAME.2.gz and NAME-20260131 beside the file, oldest first, and then the file."""
    siblings = set(path.parent.glob(glob.escape(path.name) + "[.-]*"))
    rotated = [
        sibling
        for sibling in siblings
        if _ROTATION_SUFFIX.fullmatch(sibling.name, len(path.name))
        # While a file is being compressed, both are there.
        and not (sibling.suffix == ".gz" and sibling.with_suffix("") in siblings)
    ]
    rotated.sort(key=lambda sibling: (sibling.stat().st_mtime, sibling.name))
    return rotated if rotated and not path.exists() else [*rotated, path]
