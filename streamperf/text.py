"""Users' text, made safe to print."""


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that it cannot move the cursor or start a line."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
