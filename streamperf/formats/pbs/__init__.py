"""The accounting logs of PBS Professional, OpenPBS and Torque."""

from streamperf.formats.pbs.reader import read, recognise

__all__ = ["read", "recognise"]
