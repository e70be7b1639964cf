"""Generated files and flags, beside Grid Engine's own qacct."""

import random
import subprocess
import time

import pytest

from streamperf.qacct import frames, lookup, totals
from tests.formats.sge.lines import T, line, write

VALUES = {
    "qname": ["all.q", "long.q", "a_queue_with_a_long_name.q"],
    "hostname": ["localhost", "LocalHost", "node9", "Node10", "node9.example.org"],
    "group": ["bio", "physics", "root"],
    "owner": ["ana", "Bo", "zoë", "u10", "u9", "evangelina"],
    "job_name": ["run", "run2", "x.sh", "a name longer than twenty bytes", "名前"],
    "account": ["sge", "12", "a_rather_long_account"],
    "project": ["NONE", "alpha", "a_long_project"],
    "department": ["defaultdepartment", "d"],
    "granted_pe": ["NONE", "smp", "mpi_fill_up"],
    "slots": [0, 1, 2, 16, 123456],
    "arid": [0, 0, 3, 1234567],
    "task_number": [0, 0, 1, 2, 3, 7],
    "pe_taskid": ["NONE", "NONE", "1.node9", "2.n1"],
    "failed": [0, 0, 0, 100, *range(41)],
    "exit_status": [0, 0, 1, 127, 128, 137, 143, 162, 255, -1],
    "priority": [0, -100],
    "category": ["NONE", "-l h_rt=60 -q all.q", "# {"],
}
FILTERS = {
    "-o": VALUES["owner"],
    "-u": ["ana", "nobody_of_that_name"],
    "-g": ["bio", "0", "987654"],
    # The real qacct looks a host's name up, and this one needs no network.
    "-h": ["localhost"],
    "-q": ["all.q", "*.q", "long.q@", "*@node9*", "[^a]*", "*@Node1?"],
    "-P": VALUES["project"],
    "-D": VALUES["department"],
    "-pe": VALUES["granted_pe"],
    "-slots": VALUES["slots"],
    "-ar": VALUES["arid"],
    "-A": VALUES["account"],
}
SPAN = 200 * 86400


def random_line(rng):
    start = T + rng.randrange(SPAN)
    times = (start - 5, start, start + rng.choice([0, 1, 59, 90_000]))
    # Halves of the last printed digit, and sums so large that the order of adding shows.
    usage = {
        name: f"{rng.choice([rng.randrange(40) * 0.0005, rng.random() * 10 ** rng.randrange(15)]):f}"
        for name in ("ru_utime", "ru_stime", "cpu", "mem", "io", "iow", "ru_maxrss", "maxvmem", "ru_inblock")
    }
    return line(
        *rng.choices([times, (start, 0, 0), (0, 0, 0)], [20, 1, 1])[0],
        job_number=rng.randrange(1, 30),
        ar_sub_time=rng.choice([0, T]),
        **usage,
        **{name: rng.choice(values) for name, values in VALUES.items()},
    )


def random_flags(rng):
    def date():
        pattern = rng.choice(["%Y%m%d%H%M", "%y%m%d%H%M.%S"])
        return time.strftime(pattern, time.localtime(T + rng.randrange(SPAN)))

    flags = [
        [flag] if rng.random() < 0.7 else [flag, rng.choice(FILTERS[flag])]
        for flag in rng.choices(list(FILTERS), k=rng.choice([0, 1, 1, 2, 2, 3, 8]))
    ]
    optional = [["-b", date()], ["-e", date()], ["-d", rng.choice([1, 60, 9000])], ["-E"], ["-m"]]
    flags += [flag for flag in optional if rng.random() < 0.15]
    if rng.random() < 0.3:
        flags.append(
            ["-j", *rng.choice([[], [rng.randrange(33)], [rng.choice(["run*", "x.s[a-h]", "none"])]])]
        )
        if rng.random() < 0.3:
            flags.append(["-t", rng.choice(["1", "1-7:2", "3-1", "0", "2,3", "x"])])
    rng.shuffle(flags)
    return [str(word) for flag in flags for word in flag]


@pytest.mark.parametrize("seed", range(8))
def test_output_and_exit_status_are_those_of_the_real_qacct(
    seed, qacct, real_qacct, zone, tmp_path, monkeypatch
):
    rng = random.Random(seed)
    zone(["UTC", "EST5EDT,M3.2.0,M11.1.0"][seed % 2])
    # Several blocks to a file, so that totals are carried from one to the next.
    monkeypatch.setattr(frames, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(totals, "FOLD_ROWS", 50)
    monkeypatch.setattr(lookup, "BLOCK_BYTES", 5_000)
    lines = [random_line(rng) for _ in range(rng.choice([5, 300, 300]))]
    for other in ("", "# " + lines[0], "#" + lines[0], lines[0][:90]):
        lines.insert(rng.randrange(len(lines)), other)
    path = write(tmp_path / "accounting", lines)
    for _ in range(60):
        flags = random_flags(rng)
        real = subprocess.run([real_qacct, "-f", path, *flags], capture_output=True, encoding="utf-8")
        ours = qacct("-f", path, *flags)
        assert (ours.status, ours.stdout) == (real.returncode, real.stdout), flags
