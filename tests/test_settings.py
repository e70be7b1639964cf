import re

import msgspec
import pytest
from rich.pretty import pretty_repr

from streamperf.errors import StreamperfError
from streamperf.settings import Settings, load_settings
from tests.support import ROOT


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "settings.toml").write_bytes(text.encode())
        return load_settings(tmp_path / "settings.toml", **overrides)

    return load


def test_options_beat_the_environment_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("STREAMPERF_CLUSTER", "environment")
    monkeypatch.setenv("STREAMPERF_PARTITIONS", "3")
    settings = load('cluster = "file"\npartitions = 2\ngrace = 1', cluster="option", broker=None)
    assert settings == Settings(cluster="option", partitions=3, grace=1)


def test_a_child_process_gets_the_same_settings(monkeypatch):
    settings = Settings(grace=0.25, remember=1e10, sasl_password=" 12 d", encoding="json", partitions=5)
    for name, value in settings.as_environment().items():
        monkeypatch.setenv(name, value)
    assert load_settings() == settings


def test_a_file_as_people_write_it_is_understood(load):
    text = '\ufeffbroker = ["a:1", "b"]\r\n\r\nsecurity_protocol = "sasl_ssl"\r\nretention = "14d"\r\ngrace = "1.5 min"'
    assert load(text) == Settings(
        broker="a:1,b", security_protocol="SASL_SSL", retention=14 * 86400, grace=90
    )


def test_brokers_are_names_or_addresses_with_an_optional_port():
    addresses = Settings(broker="kafka-1.example, 127.0.0.1:1,[::1]:2").addresses()
    assert list(map(str, addresses)) == ["kafka-1.example:9092", "127.0.0.1:1", "[::1]:2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("partition = 3", "no setting `partition`. Did you mean `partitions`?"),
        ("partitions = 0", "`partitions`: Expected `int` >= 1"),
        ('grace = "1m"', "one of the units s, min, h, d"),
        ("grace = nan", "`grace`"),
        ('encoding = "xml"', "Choose from msgpack, json"),
        ('cluster = "a/b"', "Use letters, digits"),
        ('broker = "kafka://me:hunter2@host:9092"', "broker must be HOST:PORT"),
        ('broker = "host:70000"', "broker must be HOST:PORT"),
        ('broker = "a..b"', "broker must be HOST:PORT"),
        ('broker = ""', "broker must be HOST:PORT"),
        ('sasl_password = "hunter2"\nsasl_password_file = "f"', "keep one"),
        ('sasl_password = ["hunter2"]', "`sasl_password`: Expected `str`"),
        ("sasl_password = hunter2", "at line 1"),
        ('ssl_keyfile = "k"', "without ssl_certfile"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(load, text, message):
    with pytest.raises(StreamperfError, match=re.escape(message)) as raised:
        load(text)
    assert "hunter2" not in str(raised.value)


def test_a_misspelt_variable_gets_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("STREAMPERF_BROKERS", "kafka:9092")
    monkeypatch.setenv("STREAMPERF_WEB_SERVICE_HOST", "set by Kubernetes")
    assert load_settings() == Settings()
    assert caplog.messages == ["STREAMPERF_BROKERS is not a setting, and is ignored. Did you mean `broker`?"]


def test_printed_settings_hold_no_secret():
    settings = Settings(sasl_password="hunter2", ssl_key_password="hunter2", http_token="hunter2")
    assert "hunter2" not in f"{settings} {settings!r} {pretty_repr(settings)}"


def test_the_docs_give_every_setting_with_its_default(load):
    page = (ROOT / "docs/settings.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+)` \| `?(.*?)`? ?\|", page, re.MULTILINE))
    assert sorted(rows) == sorted(field.name for field in msgspec.structs.fields(Settings))
    assert load_settings(**rows) == Settings()
    assert load(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]) != Settings()
