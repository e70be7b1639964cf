"""The lines of AWE's logs, and JobPerf documents on one line or on many."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from streamperf.formats.awe.eventlog import EventLog
from streamperf.formats.awe.perf import perf_events
from streamperf.formats.awe.spellings import parse_job
from streamperf.formats.localtime import WallClock, moment
from streamperf.formats.reading import Problem, ReadOptions, Row

MAX_DOCUMENT_CHARACTERS = 2**28

_STAMPED = re.compile(
    r"\s*\[(\d{4}/\d\d/\d\d \d\d:\d\d:\d\d)(?: ([\w+:-]{1,8}))?\] *(\[[A-Z]{4,5}\] *)?(.*)", re.DOTALL
)
_ENTRY = re.compile(r"[A-Z][A-Z!](;|$)|\{")
_PERF_KEY = re.compile(r'"(task_?stats|work_?stats|ptasks|pworks)"\s*:', re.IGNORECASE)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_OFFSET = re.compile(r"[+-]\d\d(:?\d\d)?")
# The abbreviations that mean one thing. CST, IST and BST, for instance, do not.
_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_HOURS |= {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "AEST": 10,
    "AEDT": 11,
}


def recognise(head: Sequence[str]) -> bool:
    stamped = (match for line in head if (match := _STAMPED.match(line)))
    if any(_ENTRY.match(match[4]) for match in stamped):
        return True
    return any(line.lstrip()[:1] in '{["' and _PERF_KEY.search(line) for line in head)


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    log, stamps = EventLog(options), _Stamps(options)
    number = 0
    for number, text in _entries(lines):
        try:
            stamped = _STAMPED.match(text)
            entry = (stamped[4] if stamped else text).strip()
            if entry[:1] in ("{", "["):
                yield from _documents(number, entry, options.source)
            elif not stamped:
                raise ValueError("the line is neither a JobPerf nor `[TIME] [INFO] CODE;key=value`")
            elif events := log.events(stamps.seconds(stamped[1], stamped[2]), entry):
                yield Row(number, events)
        except ValueError as error:
            yield Problem(number, str(error), text)
    if events := log.close():
        yield Row(number, events)


def _entries(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each line that says something, with those of an indented JSON document joined."""
    document: list[str] = []
    first = depth = size = 0
    for number, line in enumerate(lines, 1):
        # The document was cut short, and this line starts something else.
        if document and (_STAMPED.match(line) or (line.startswith("{") and document[0].lstrip()[0] == "{")):
            yield first, "\n".join(document)
            document = []
        if not document:
            start = line.lstrip()[:2]
            if start[:1] in ("", "#"):
                continue
            if start[0] not in "{[" or start[1:].isdigit():
                yield number, line
                continue
            first, depth, size = number, 0, 0
        document.append(line)
        bare = _STRING.sub("", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        size += len(line) + 1
        if depth <= 0 or size > MAX_DOCUMENT_CHARACTERS:
            yield first, "\n".join(document)
            document = []
    if document:
        yield first, "\n".join(document)


def _documents(number: int, text: str, source: str | None) -> Iterator[Row | Problem]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the JobPerf is not valid JSON: {error}") from None
    for document in parsed if isinstance(parsed, list) else [parsed]:
        try:
            yield Row(number, perf_events(parse_job(document), source))
        except ValueError as error:
            yield Problem(number, str(error), text if document is parsed else json.dumps(document))


class _Stamps:
    """A stamp names its zone by an abbreviation, which also tells the two passes of a repeated hour apart."""

    def __init__(self, options: ReadOptions) -> None:
        self._clock = WallClock(options)
        self._options = options
        self._last: tuple[str, str | None, float] = ("", None, 0.0)
        self._warned = False

    def seconds(self, text: str, zone: str | None) -> float:
        if (text, zone) != self._last[:2]:
            self._last = text, zone, self._resolved(text, zone)
        return self._last[2]

    def _resolved(self, text: str, zone: str | None) -> float:
        try:
            written = moment(text.replace("/", "-"))
        except ValueError:
            written = None
        if not isinstance(written, datetime):
            raise ValueError(f"{text} is no time that a log can have")
        if zone and _OFFSET.fullmatch(zone):
            return datetime.fromisoformat(f"{written}{zone}").timestamp()
        if zone in _HOURS and self._options.timezone is None:
            return written.replace(tzinfo=UTC).timestamp() - _HOURS[zone] * 3600
        readings = self._clock.readings(written)
        for seconds in readings:
            if zone in (None, self._clock.abbreviation(seconds)):
                return seconds
        if zone in _HOURS:
            return written.replace(tzinfo=UTC).timestamp() - _HOURS[zone] * 3600
        if not self._warned:
            self._warned = True
            self._options.note(f"the log says {zone}, which that zone is not called; check --timezone")
        return readings[0]
