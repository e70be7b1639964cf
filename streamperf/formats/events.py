"""streamperf's own events, as JSON lines: one event, or a list of them, a line."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence

from streamperf.formats.reading import CheckedRow, Problem, ReadOptions, Row, UnreadableFile
from streamperf.model.codec import is_msgpack
from streamperf.model.intake import decode_events

_TYPE = re.compile(r'\s*([\[{].*?)?"type"\s*:\s*"(job|task|work|node|pool)\.')
_INDENTED_STARTS = ("[", "{", "[{")


def recognise(head: Sequence[str]) -> bool:
    return any(map(_TYPE.match, head))


def read(lines: Iterable[str], options: ReadOptions) -> Iterator[Row | Problem]:
    """Bytes that are not UTF-8 must arrive as surrogates: replacing them could give two jobs one name."""
    for number, line in enumerate(lines, 1):
        if not (text := line.strip().removeprefix("\ufeff")):
            continue
        if number == 1 and text.replace(" ", "") in _INDENTED_STARTS:
            raise UnreadableFile(
                "its JSON is spread over several lines, and events are read one a line. "
                "Convert it with: jq -c 'if type == \"array\" then .[] else . end'"
            )
        data = text.encode(errors="surrogateescape")
        if is_msgpack(data):
            yield Problem(number, "not JSON", line)
            continue
        events, refusals = decode_events(data, time.time())
        if events:
            yield CheckedRow(number, events)
        for refusal in refusals:
            reason = refusal.reason.replace("neither MessagePack nor JSON", "not JSON").replace(
                "line 1 column", "column"
            )
            place = "" if refusal.position is None else f"event {refusal.position + 1} of the list: "
            refused = refusal.data.decode(errors="surrogateescape")
            yield Problem(number, place + reason, refused, over_limit=refusal.kind == "limit")
