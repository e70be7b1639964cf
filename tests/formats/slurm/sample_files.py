"""Outputs of a real Slurm 22.05, and small dumps in the shape of known faults."""

import gzip
from collections import Counter
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"


def sample(start):
    (path,) = SAMPLES.glob(f"{start}*")
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def charged(attempts):
    """Seconds, by account and by Slurm's name for the resource."""
    totals = Counter()
    for one in attempts:
        held = {"cpu": one.cores, "gres/gpu": (one.resources or {}).get("gpu", 0)}
        totals.update({(one.attrs["account"], name): amount * one.wallclock for name, amount in held.items()})
        # sreport takes a suspension off the cores, and not off the billing.
        totals[one.attrs["account"], "billing"] += one.attrs.get("billing", 0) * (one.deliver - one.checkout)
    return +totals


def by_sreport(accounts=("bio", "physics", "ops")):
    rows = (line.split("|") for line in sample("end-sreport").splitlines() if line.startswith("alpha|"))
    return +Counter({(row[1], row[4]): int(row[5]) for row in rows if row[1] in accounts and not row[2]})
