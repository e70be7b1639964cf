"""Counting what a reader assumes or drops, so that the user is told once and with a number."""

from dataclasses import dataclass

from streamperf.text import counted

# A file may put its own text into a note, and so make any number of them.
MAX_KINDS = 50
_FURTHER = "further assumptions were made, of too many kinds to list"


@dataclass(slots=True)
class _Count:
    noun: str
    first_line: int
    amount: int = 0


class Tally:
    def __init__(self) -> None:
        self._counts: dict[str, _Count] = {}

    def add(self, what: str, line: int, noun: str, amount: int) -> None:
        if (count := self._counts.get(what)) is None:
            if len(self._counts) >= MAX_KINDS:
                what, noun = _FURTHER, "case"
            count = self._counts.setdefault(what, _Count(noun, line))
        count.amount += amount

    def drain(self) -> list[str]:
        """A note for each thing that was counted since the last call."""
        counts, self._counts = self._counts, {}
        return [
            f"{counted(count.amount, count.noun)}{_place(count)}: {what}"
            for what, count in counts.items()
            if count.amount
        ]


def _place(count: _Count) -> str:
    if count.first_line <= 0:
        return ""
    return f" ({'first on ' * (count.amount > 1)}line {count.first_line})"
