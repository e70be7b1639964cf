"""Nextflow's trace files, in the default form or the raw one. The run is the job, and each process a task."""

from streamperf.formats.nextflow.reader import read, recognise

__all__ = ["read", "recognise"]
