"""Benchmarks. `python -m benchmarks` runs the comparison with other stream processors."""
