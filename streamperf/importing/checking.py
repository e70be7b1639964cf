"""The last look at a row before it is published."""

import time
from collections.abc import Sequence

from streamperf.errors import InvalidEvent
from streamperf.model.codec import encode_msgpack
from streamperf.model.events import Event
from streamperf.model.intake import OverLimit, check_event, decode_events
from streamperf.model.limits import MAX_VALUE_BYTES


def check_events(events: Sequence[Event]) -> list[Event]:
    """The events as a worker would take them in, or InvalidEvent."""
    now = time.time()
    try:
        data = encode_msgpack(events)
    except (ValueError, TypeError, OverflowError, RecursionError):
        pass
    else:
        # Decoding the row whole is several times as fast as checking its events one by one.
        if len(data) <= MAX_VALUE_BYTES:
            checked, refusals = decode_events(data, now)
            if not refusals:
                return checked
    return [_check_alone(event, now) for event in events]


def _check_alone(event: Event, now: float) -> Event:
    try:
        checked = check_event(event, now)
    except InvalidEvent as error:
        raise type(error)(f"its {event.__struct_config__.tag} event is not valid: {error}") from None
    if (size := len(encode_msgpack(checked))) > MAX_VALUE_BYTES:
        raise OverLimit(f"an event may have {MAX_VALUE_BYTES:,} bytes, and this one has {size:,}")
    return checked
