"""A year by account and month, as whole processes: `streamperf usage` beside DuckDB on the Parquet export.

    python -m benchmarks.usage --jobs 10000000 --folder DIR

Both split attempts at the months' ends and work out the same figures, which are compared. A folder and its export
beside it are made once, and used again.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.big_folder import make_folder
from benchmarks.qacct import measure
from streamperf.local.supervisor import command_line
from streamperf.sink.database import DATABASE

QUESTION = (
    "--from",
    "2025-01-01",
    "--to",
    "2026-01-01",
    "--by",
    "account,month",
    "--timezone",
    "UTC",
    "--json",
)

# The generated attempts all have a checkout and a wall time, and none is suspended.
SQL = """
WITH spread AS (
    SELECT *, unnest(generate_series(
        date_trunc('month', make_timestamp(checkout * 1000000)),
        make_timestamp(("end" - 1) * 1000000),
        INTERVAL 1 MONTH
    )) AS first_day
    FROM read_parquet(?)
), pieces AS (
    SELECT *, least("end", epoch(first_day + INTERVAL 1 MONTH)) - greatest(checkout, epoch(first_day)) AS seconds
    FROM spread WHERE year(first_day) = 2025
)
SELECT
    account, strftime(first_day, '%Y-%m') AS month, count(DISTINCT job) AS jobs, count(*) AS attempts,
    sum(cores * seconds) AS core_seconds, coalesce(sum(gpus * seconds), 0) AS gpu_seconds,
    sum(billing * seconds) AS billing_seconds, sum(cpu * seconds / wallclock) AS cpu_seconds,
    cpu_seconds / core_seconds AS cpu_efficiency,
    sum(max_mem_usage * seconds) / sum(req_memory * seconds) FILTER (max_mem_usage > 0) AS memory_efficiency,
    sum(greatest(0, cores - cpu / wallclock) * seconds) AS wasted_core_seconds,
    quantile_disc(wait, [0.5, 0.95]) FILTER (checkout >= epoch(first_day)) AS waits
FROM pieces GROUP BY account, first_day ORDER BY account, first_day
"""
DUCKDB = """
import duckdb, json, sys
found = duckdb.connect().execute("SET enable_progress_bar = false").execute(sys.argv[1], [sys.argv[2]])
names = [column[0] for column in found.description]
for values in found.fetchall():
    row = dict(zip(names, values))
    row["wait_p50"], row["wait_p95"] = row.pop("waits") or (None, None)
    print(json.dumps(row))
"""


def differences(ours: bytes, theirs: bytes) -> list[str]:
    pairs = zip(map(json.loads, ours.splitlines()), map(json.loads, theirs.splitlines()), strict=True)
    return [
        f"{name} of {row['account']} in {row['month']}: {row[name]} and {value}"
        for row, other in pairs
        for name, value in other.items()
        if row[name] != value
        and not (isinstance(value, float) and math.isclose(row[name], value, abs_tol=1e-6))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="one of benchmarks.big_folder, or where to make one")
    parser.add_argument("--repeats", type=int, default=5, help="the best run counts")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        books = arguments.folder or scratch / "books"
        export = books.with_suffix(".parquet")
        if not (books / DATABASE).exists():
            make_folder(books, arguments.jobs)
        if not export.exists():
            subprocess.run(command_line("export", "parquet", "--out", books, "--file", export), check=True)
        commands = {
            "streamperf": command_line("usage", "--out", books, *QUESTION),
            "DuckDB": [sys.executable, "-c", DUCKDB, SQL, export],
        }
        runs = {
            name: min(measure(command, scratch) for _ in range(arguments.repeats))
            for name, command in commands.items()
        }
    if wrong := differences(*(run.output for run in runs.values())):
        sys.exit("the figures differ:\n" + "\n".join(wrong[:10]))
    rows = list(map(json.loads, runs["streamperf"].output.splitlines()))
    print(
        f"{len(rows)} rows that agree, of {sum(row['attempts'] for row in rows):,} pieces, on {os.cpu_count()} cores"
    )
    for name, run in runs.items():
        print(f"{name:10} {run.seconds:5.2f} s ({run.cpu_seconds:.2f} CPU), peak {run.megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
