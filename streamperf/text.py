"""Text for people: users' own made safe to print, and counts with their nouns."""


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that it cannot move the cursor or start a line."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
