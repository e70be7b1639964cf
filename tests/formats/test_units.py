import pytest

from streamperf.formats import units


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.size, "48G", 48 * 2**30),
        (units.size, "14.2 MB", 14_889_779),
        (units.size, "14,2 MB", 14_889_779),
        (units.size, "913 B", 913),
        (units.size, "0.14M", 146_801),
        (units.size, "9007199254740993", 2**53 + 1),
        (units.clock_duration, "1-02:03:04", 93_784),
        (units.clock_duration, "02:03:04", 7384),
        (units.clock_duration, "03:04.567", 184.567),
        (units.spelled_duration, "1m 20s", 80),
        (units.spelled_duration, "241ms", 0.241),
        (units.spelled_duration, "1d 2h 3m 4.5s", 93_784.5),
        (units.spelled_duration, "7828", 7.828),
    ],
)
def test_units_have_their_value(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize("parse", [units.size, units.clock_duration, units.spelled_duration, units.decimal])
@pytest.mark.parametrize("text", ["", "nan", "inf", "-1", "1,234", "1_000", "٣", "1-02:03", "9" * 5000])
def test_what_is_no_quantity_or_is_ambiguous_is_refused(parse, text):
    with pytest.raises(ValueError, match="such as"):
        parse(text)
