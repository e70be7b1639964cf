"""Faults on real processes and real Kafka. `python -m tests.chaos --seed N` is the long run."""
