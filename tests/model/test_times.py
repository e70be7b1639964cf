from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

from streamperf.model.times import parse_time

OSLO = ZoneInfo("Europe/Oslo")


def test_the_zone_applies_only_to_a_time_that_names_none():
    assert parse_time("1970-01-02", UTC) == 86_400
    assert parse_time("1970-01-02", OSLO) == 82_800
    assert parse_time("1970-01-02T00:00Z", OSLO) == parse_time("86400", OSLO) == 86_400


@pytest.mark.parametrize("text", ["", "yesterday", "2026-13-01", "0001-01-01"])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="such as 2026"):
        parse_time(text, None)
