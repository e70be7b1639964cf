import itertools
import logging

import pytest
from aiokafka import TopicPartition

from streamperf.kafka.connection import (
    AccessDenied,
    BadCredentials,
    BrokerUnreachable,
    ProtocolMismatch,
    TlsFailure,
    client_options,
    open_admin,
    open_consumer,
    open_producer,
)
from streamperf.kafka.topics import ensure_topics
from streamperf.local.ports import free_port
from streamperf.local.stack import is_ready
from tests.kafka.secured import KEY_PASSWORD, PASSWORD
from tests.support import streamperf, wait_for

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


async def connect(settings):
    async with open_admin(settings) as admin:
        return await admin.describe_cluster()


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("MUTUAL", "PLAIN"),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_SSL", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
async def test_a_record_travels_over_each_listener_and_no_secret_is_logged(
    secured, listener, mechanism, caplog
):
    caplog.set_level(logging.DEBUG)
    settings = secured.settings(listener, sasl_mechanism=mechanism, cluster="travel")
    await ensure_topics(settings)
    partition = TopicPartition(settings.topic("events"), 0)
    async with open_producer(settings) as producer:
        sent = await producer.send_and_wait(partition.topic, listener.encode(), partition=0)
    async with open_consumer(settings) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, sent.offset)
        assert (await consumer.getone()).value == listener.encode()
    assert "MetadataRequest" in caplog.text
    assert PASSWORD not in caplog.text
    assert KEY_PASSWORD not in caplog.text


@pytest.mark.parametrize(("listener", "ours"), list(itertools.permutations(PROTOCOLS, 2)))
async def test_the_wrong_protocol_is_answered_with_the_right_one(secured, listener, ours):
    with pytest.raises(ProtocolMismatch, match=f"expects {listener}, but security_protocol is {ours}\\."):
        await connect(secured.settings(listener, security_protocol=ours))


@pytest.mark.parametrize(
    ("listener", "changes", "error", "message"),
    [
        ("MUTUAL", {"security_protocol": "PLAINTEXT"}, ProtocolMismatch, "expects TLS"),
        ("SASL_PLAINTEXT", {"sasl_mechanism": "SCRAM-SHA-512"}, ProtocolMismatch, "one that it does: PLAIN"),
        (
            "SASL_SSL",
            {"sasl_password": PASSWORD + "x"},
            BadCredentials,
            "refused the login of admin by PLAIN",
        ),
        ("SASL_SSL", {"sasl_password": "x", "sasl_mechanism": "SCRAM-SHA-512"}, BadCredentials, "refused"),
        ("SASL_SSL", {"sasl_username": "x", "sasl_mechanism": "SCRAM-SHA-256"}, BadCredentials, "refused"),
        ("SASL_SSL", {"sasl_password": ""}, BadCredentials, "needs a login"),
        ("SASL_SSL", {"sasl_password": "", "sasl_password_file": PASSWORD}, BadCredentials, "No such file"),
        ("SSL", {"ssl_cafile": ""}, TlsFailure, "cannot trust the certificate"),
        ("SSL", {"ssl_cafile": "stranger.pem"}, TlsFailure, "cannot trust the certificate"),
        ("SSL", {"ssl_cafile": "absent.pem"}, TlsFailure, "absent.pem: No such file"),
        ("SSL", {"ssl_cafile": "ca.key"}, TlsFailure, "holds no PEM certificate"),
        ("MUTUAL", {"ssl_certfile": "", "ssl_keyfile": ""}, TlsFailure, "requires a client certificate"),
        ("MUTUAL", {"ssl_certfile": "stranger.pem", "ssl_keyfile": "stranger.key"}, TlsFailure, "not accept"),
        ("MUTUAL", {"ssl_keyfile": "stranger.key"}, TlsFailure, "belong together"),
        ("MUTUAL", {"ssl_key_password": ""}, TlsFailure, "needs its ssl_key_password"),
    ],
)
async def test_each_mistake_has_its_own_error(secured, listener, changes, error, message):
    with pytest.raises(error, match=message) as raised:
        await connect(secured.settings(listener, **changes))
    assert PASSWORD not in str(raised.value)


async def test_a_certificate_for_another_name_is_not_trusted(secured):
    with pytest.raises(TlsFailure, match="not valid for 'localhost'"):
        await connect(secured.settings("SSL", broker=f"localhost:{secured.ports['SSL']}"))


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_a_password_file_is_read_however_it_was_saved(secured, tmp_path, saved):
    (tmp_path / "password").write_bytes(saved.format(" pass wörd ").encode())
    settings = secured.settings("SASL_SSL", sasl_password="", sasl_password_file=tmp_path / "password")
    assert client_options(settings)["sasl_plain_password"] == " pass wörd "


async def test_a_user_without_acls_is_told_so(secured):
    await ensure_topics(secured.settings("PLAINTEXT", cluster="travel"))
    settings = secured.settings(
        "SASL_SSL", sasl_mechanism="SCRAM-SHA-512", sasl_username="reader", cluster="travel"
    )
    with pytest.raises(AccessDenied, match=r"a topic of cluster travel \(travel.events\)"):
        async with open_producer(settings, enable_idempotence=False) as producer:
            await producer.send_and_wait("travel.events", b"")


async def test_a_broker_that_advertises_a_dead_address_is_named_as_the_cause(secured):
    with pytest.raises(BrokerUnreachable, match=r"Check the broker's advertised\.listeners"):
        await connect(secured.settings("ASTRAY"))


@pytest.mark.parametrize("command", [["worker"], ["sink", "--out", "out"], ["status"]], ids=lambda c: c[0])
def test_a_command_with_a_wrong_password_says_only_that(secured, command, tmp_path):
    result = streamperf(
        *command, settings=secured.settings("SASL_SSL", sasl_password="hunter2"), cwd=tmp_path
    )
    output = result.stdout + result.stderr
    assert result.returncode == 1
    assert "refused the login of admin" in output
    assert "hunter2" not in output
    assert len(output.splitlines()) <= 5


def test_a_worker_runs_over_mutual_tls(secured, spawn):
    port = free_port()
    worker = spawn("worker", "--health", port, settings=secured.settings("MUTUAL"))
    wait_for(lambda: is_ready(port) or worker.poll())
    assert worker.poll() is None
