from decimal import Decimal

import pytest

from streamperf.query.usage.rates import BadRates, load_rates


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# ours\ncore_hours = 1", "line 2: there is no `core_hours` here. Did you mean `core_hour`"),
        (
            "core_hour = 1\n[queue.a]\ncore_hour = 1\n\n[queue.b]\ncore_hour = -1",
            "line 6: `core_hour` must be from 0",
        ),
        ('currency = """\n\nEUR"""\ncore_hour = "0.02"', "line 4: `core_hour` must be a number"),
        ("core_hour = nan", "line 1: `core_hour` must be a number"),
        ("core_hour = true", "line 1: `core_hour` must be a number"),
        ("core_hour = 1e-999999", "line 1: `core_hour` must be from 0"),
        ("gpu_hour = 1\ncore_hour = 0,02", "at line 2"),
        ("core_hour = 1\ncore_hour = 2\n", "at line 2"),
        (
            "core_hour = 1\n[queue.all.q]\ncore_hour = 0",
            'line 2: a name with a dot needs quotes: [queue."all.q"]',
        ),
        ("core_hour = 1\n[queue]\ncore_hour = 0", "line 3: name the queue"),
        ("core_hour = 1\n[partition.debug]\ncore_hour = 0", "line 2: there is no `partition`"),
        ("core_hour = 1\n[qos.a]\ncurrency = 'X'", "line 3: there is no `currency` here"),
        ("currency = 5", "line 1: the currency is text"),
        ("currency = 'EUR'", "sets no price"),
    ],
)
def test_a_mistake_is_named_by_its_line(tmp_path, text, message):
    (path := tmp_path / "rates.toml").write_text(text)
    with pytest.raises(BadRates) as raised:
        load_rates(path)
    assert message in str(raised.value) and str(path) in str(raised.value)


def test_a_file_from_windows_reads_the_same(tmp_path):
    (path := tmp_path / "rates.toml").write_bytes('currency = "€"\r\ncore_hour = 0.1\r\n'.encode("utf-8-sig"))
    assert load_rates(path) == ("€", {"core_hour": Decimal("0.1")}, {})
