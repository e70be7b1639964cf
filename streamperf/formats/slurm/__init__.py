"""Slurm's outputs. `sacct`, `squeue` and the jobcomp/kafka plugin all tell of one job with the same events."""
