"""One job's records, found without parsing the others or loading Polars."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from streamperf.formats.sge.record import BadLine, Record, is_skipped, parse_line
from streamperf.qacct.files import blocks, decode

# Small enough to stay in the processor's cache.
BLOCK_BYTES = 2**18


def find_job(paths: Sequence[Path], number: int, warn: Callable[[str], None]) -> Iterator[Record]:
    digits, field = b"%d" % number, b":%d:" % number
    # Any run of lines that plainly belong to other jobs. The priority and the time show that nothing is shifted.
    others = re.compile(rb"(?:(?=%s(?!%s:)\d++:[^:]*+:-?\d++:\d).*+\n)*+" % (rb"[^:]*+:" * 5, digits))
    for path in paths:
        for block in blocks(path, BLOCK_BYTES):
            # Searching backwards is the faster way for a short needle.
            if block.rfind(digits if b"{" in block else field) < 0:
                continue
            for line in _lines_between(others, block):
                if digits in line and not is_skipped(text := decode(line)):
                    try:
                        record = parse_line(text)
                    except BadLine as error:
                        if field in line:
                            warn(f"ignoring invalid entry that may be job {number}'s: {error}")
                    else:
                        if record.job_number == number:
                            yield record


def _lines_between(skipped: re.Pattern[bytes], block: bytes) -> Iterator[bytes]:
    end = 0
    while (found := skipped.match(block, end)) and found.end() < len(block):
        end = block.find(b"\n", found.end()) + 1 or len(block)
        yield block[found.end() : end]
