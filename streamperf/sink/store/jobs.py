"""The table of sealed jobs: each JobPerf whole, beside the columns that the list of jobs shows and searches."""

from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter

import polars as pl

from streamperf.formats.writers.columns import TEXT, WHOLE, as_text
from streamperf.model.records import JobPerf
from streamperf.sink.store.attempts import job_hashes
from streamperf.sink.store.segments import Layout

_FIELDS = {
    **dict.fromkeys(("job", "owner", "status"), TEXT),
    **dict.fromkeys(
        ("queued", "start", "end", "resp", "tasks", "workunits", "revision", "generation"), WHOLE
    ),
}
_ATTRS = ("job_number", "name", "raw_id", "queue", "account", "source")
_SEARCHED = ("job", "job_number", "name", "owner")
# Stands before and after each searched field. A newline in one becomes a space.
SEPARATOR = "\n"


def job_rows(
    perfs: Sequence[JobPerf], encoded: Sequence[bytes], serials: Sequence[int], last_attempts: Sequence[int]
) -> pl.DataFrame:
    """`last_attempts` has the newest attempt's serial at each sealing. It tells apart jobs of one id and generation."""
    fields = {name: list(map(attrgetter(name), perfs)) for name in (*_FIELDS, "attrs")}
    rows = pl.DataFrame(
        [
            *(pl.Series(name, fields[name], kind) for name, kind in _FIELDS.items()),
            *(
                pl.Series(key, as_text(list(map(dict.get, fields["attrs"], repeat(key), repeat("")))), TEXT)
                for key in _ATTRS
            ),
            job_hashes(fields["job"]),
            pl.Series("serial", serials, WHOLE),
            pl.Series("last_attempt", last_attempts, WHOLE),
            pl.Series("record", encoded, pl.Binary),
        ]
    )
    searched = pl.col(*_SEARCHED).str.replace_all(SEPARATOR, " ", literal=True)
    texts = rows.select(pl.concat_str(pl.lit(""), searched, pl.lit(""), separator=SEPARATOR)).to_series()
    return rows.with_columns(search=pl.Series(list(map(str.casefold, texts.to_list())), dtype=TEXT))


JOBS = Layout(
    "jobs",
    job_rows([], [], [], []).schema,
    low=pl.col("end"),
    high=pl.col("end"),
    arrange=lambda rows: rows.sort("end", "serial"),
)
