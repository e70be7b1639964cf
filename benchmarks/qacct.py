"""`streamperf qacct` beside Grid Engine's qacct, as whole processes.

    python benchmarks/qacct.py --real PATH/TO/qacct

It needs 3.2 GB in the temporary folder, and about three minutes.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from streamperf.formats.writers.accounting import HEADER, accounting_lines
from streamperf.formats.writers.columns import AttemptColumns
from streamperf.model.records import AttemptRecord

OURS = [sys.executable, "-m", "streamperf", "qacct"]
# 40 owners, each in one group, on 4 projects and 20 hosts.
WIDE = ["-o", "-g", "-P", "-h"]
COPIES = 10


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: bytes


def generate(path: Path, lines: int) -> None:
    rng, records = random.Random(1), []
    with path.open("w") as file:
        file.write(HEADER)
        for number in range(1, lines + 1):
            user, wall, end = rng.randrange(40), rng.randrange(1, 20_000), 1_700_000_000 + 3 * number
            attrs = {"owner": f"user{user}", "group": f"group{user % 8}", "project": f"p{rng.randrange(4)}"}
            usage = {name: rng.random() * wall for name in ("ru_utime", "ru_stime", "mem", "io")}
            record = AttemptRecord(
                v=1,
                job=str(number),
                task="0",
                rank=0,
                attempt=1,
                revision=1,
                status="finished",
                owner="",
                bag=False,
                cores=rng.choice([1, 1, 4, 16]),
                queued=end - wall - 60,
                checkout=end - wall,
                end=end,
                wallclock=wall,
                client_id=f"node{rng.randrange(20):02}",
                max_mem_usage=rng.randrange(2**32),
                usage=usage | {"ru_minflt": rng.randrange(10**5)},
                attrs=attrs | {"queue": "all.q", "name": "run.sh", "category": "-l h_rt=36000"},
            )
            records.append(record)
            if len(records) == 50_000 or number == lines:
                file.write(accounting_lines(AttemptColumns(records)).decode())
                records = []


def measure(command: list[object], folder: Path) -> Run:
    # An installed package has its bytecode cached, which a checkout may not.
    environment = os.environ | {
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    with (folder / "output").open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, env=environment)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed")
    return Run(
        seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, (folder / "output").read_bytes()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--real", default=os.environ.get("REAL_QACCT") or shutil.which("qacct"))
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="the best run counts")
    arguments = parser.parse_args()
    if not arguments.real:
        parser.error("name Grid Engine's qacct with --real or REAL_QACCT")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "accounting"
        generate(path, arguments.lines)
        print(f"{arguments.lines:,} lines, {path.stat().st_size / 1e6:.0f} MB")
        for flags in (["-o"], WIDE, ["-j", str(arguments.lines // 2)]):
            repeats = range(arguments.repeats)
            ours = min(measure([*OURS, "-f", path, *flags], folder) for _ in repeats)
            # The real one takes most of a minute over many groups.
            real = min(
                measure([arguments.real, "-f", path, *flags], folder)
                for _ in ([0] if flags is WIDE else repeats)
            )
            if ours.output != real.output:
                sys.exit(f"the outputs differ for {flags}")
            print(
                f"{' '.join(flags):12} qacct {real.seconds:6.2f} s ({real.cpu_seconds:.2f} CPU)   "
                f"streamperf {ours.seconds:5.2f} s ({ours.cpu_seconds:.2f} CPU)   "
                f"{real.seconds / ours.seconds:5.1f} times as fast   same output"
            )

        long = folder / "long"
        with long.open("wb") as file:
            for copy in range(COPIES):
                # Each copy has jobs of its own, since counting jobs is what takes memory.
                with path.open("rb") as source:
                    file.writelines(line.replace(b"run.sh", b"run.%02d" % copy) for line in source)
        for flags in (WIDE, [*WIDE, "--json"]):
            run = measure([*OURS, "-f", long, *flags], folder)
            print(
                f"{arguments.lines * COPIES:,} lines, {' '.join(flags):18} {run.seconds:5.1f} s, "
                f"peak {run.megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
