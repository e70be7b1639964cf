"""Making the fields of a struct as cheap to set as they are to read."""

from typing import TypeVar

from msgspec import Struct

S = TypeVar("S", bound=type[Struct])


def often_set(kind: S) -> S:
    """msgspec's setter only serves the collector of cycles, and takes four times as long. Subclasses get it back."""
    assert not (kind.__struct_config__.gc or kind.__struct_config__.frozen)
    for name in ("__setattr__", "__delattr__"):
        setattr(kind, name, getattr(object, name))
    return kind
