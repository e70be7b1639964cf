"""What the workers had to go on without."""

from msgspec import Struct


class Loss(Struct, frozen=True):
    """`status` fails until the operator accepts it."""

    time: float
    message: str
    advice: str
