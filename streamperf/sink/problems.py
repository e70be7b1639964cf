"""What a folder knows to be wrong with itself, and how to mend it."""

import shlex
from pathlib import Path

from streamperf.sink.database import FolderState, rebuild_advice
from streamperf.sink.files import STORE
from streamperf.sink.progress import Problem


def problems_of(state: FolderState, folder: Path, with_files: bool = True) -> list[Problem]:
    found = []
    if state.rebuilding:
        message = "The folder is being filled from Kafka, so these books are incomplete"
        found.append(Problem("rebuilding", message, "Keep the sink running until it has finished."))
    if lost := sum(gap.end - gap.start for gap in state.gaps):
        message = f"Retention deleted {lost:,} journal records before the sink read them, so these books are incomplete"
        found.append(Problem("journal_lost", message, rebuild_advice(folder)))
    if state.diverged:
        message = "Kafka no longer has what the sink had read from it, so these books are out of date"
        found.append(Problem("journal_diverged", message, rebuild_advice(folder)))
    if state.forgotten:
        message = (
            "The folder was filled from a Kafka that may lack old jobs, so these books may be incomplete"
        )
        advice = "Restore a backup. Or import those jobs again, and start the sink once with --accept-gaps."
        found.append(Problem("jobs_forgotten", message, advice))
    if state.rotten:
        message = f"{STORE}/{state.rotten[0]} is not as the sink wrote it, so these books may be wrong"
        found.append(
            Problem("store_damaged", message, f"Copy that file from a backup. Or: {rebuild_advice(folder)}")
        )
    if with_files and state.altered:
        message = (
            f"{' and '.join(state.altered)} changed behind the sink's back, so lines may be missing or double"
        )
        found.append(Problem("files_altered", message, rewrite_advice(folder)))
    return found


def rewrite_advice(folder: Path) -> str:
    return f"Stop the sink, and run `streamperf rebuild --files --out {shlex.quote(str(folder))}`."
