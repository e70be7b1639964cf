"""The little of Grid Engine's XML that is needed.

An XML parser will not do: users' variables reach the output with bytes that XML forbids, and a large queue would take
many times as long.
"""

import html
from collections.abc import Iterator

from streamperf.importing.collect.scheduler import SchedulerError


def whole(output: str, command: str, *roots: str) -> str:
    """The output, if it ends as a whole answer does."""
    if not output[-200:].rstrip().endswith(tuple(f"</{root}>" for root in roots)):
        said = " ".join(output[-300:].split())
        raise SchedulerError(f"`{command}` printed something else than a whole answer: {said!r}")
    return output


def element(part: str, tag: str) -> str:
    """What the first such element holds, still escaped."""
    start = part.find(f"<{tag}>")
    if start < 0:
        return ""
    start += len(tag) + 2
    return part[start : part.find(f"</{tag}>", start)]


def text(part: str, tag: str) -> str:
    found = element(part, tag)
    # Version 8.1.9 misspells this one.
    return html.unescape(found.replace("%lt;", "&lt;")) if "&" in found or "%" in found else found


def pieces(output: str, opening: str) -> Iterator[str]:
    """What follows each `opening`, up to the next."""
    start = output.find(opening)
    while start >= 0:
        end = output.find(opening, start + 1)
        yield output[start + len(opening) : end if end >= 0 else None]
        start = end
