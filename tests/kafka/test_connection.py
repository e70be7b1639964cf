import asyncio
import logging
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import uvloop
from aiokafka import TopicPartition
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest
from msgspec.structs import replace

from streamperf.kafka.connection import BrokerUnreachable, open_admin, open_consumer, open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.local.ports import LOOPBACK, free_port
from streamperf.settings import Settings


@pytest.fixture
def silent():
    """Takes connections and never answers, like a frozen broker."""
    with socket.create_server((LOOPBACK, 0)) as server:
        yield f"{LOOPBACK}:{server.getsockname()[1]}"


@pytest.mark.parametrize("open_client", [open_admin, open_consumer, open_producer])
async def test_a_closed_port_is_one_error_and_no_log_noise(open_client, caplog):
    address = f"{LOOPBACK}:{free_port()}"
    with pytest.raises(BrokerUnreachable, match=rf"{address} \(connection refused\)"):
        async with open_client(Settings(broker=address)):
            pass
    assert not caplog.records


async def test_a_silent_broker_is_given_up_on(silent):
    with pytest.raises(BrokerUnreachable, match=r"silent for 0\.2 s"):
        async with open_admin(Settings(broker=silent, connect_timeout=0.2)):
            pass


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
async def test_a_web_server_is_not_taken_for_a_broker(protocol):
    with HTTPServer((LOOPBACK, 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = Settings(
            broker=f"{LOOPBACK}:{server.server_port}", security_protocol=protocol, connect_timeout=0.3
        )
        with pytest.raises(BrokerUnreachable):
            async with open_admin(settings):
                pass
        server.shutdown()


async def test_one_live_broker_in_the_list_is_enough(settings, silent):
    brokers = f"{silent}, {LOOPBACK}:{free_port()}, {settings.broker}"
    for _ in range(5):
        async with open_admin(replace(settings, broker=brokers)) as admin:
            assert (await admin.describe_cluster())["brokers"]


def test_a_complaint_that_aiokafka_repeats_is_logged_once(caplog):
    log = logging.getLogger("aiokafka")
    for attempt in range(50):
        log.error("Unable connect, attempt %d", attempt)
    log.error("another complaint")
    assert caplog.messages == ["Unable connect, attempt 0", "another complaint"]


async def test_closing_a_consumer_that_lost_its_broker_does_not_hide_the_error(settings):
    await ensure_topics(settings)
    with pytest.raises(LookupError):
        async with open_consumer(settings, retry_backoff_ms=5000, fetch_max_wait_ms=30_000) as consumer:
            consumer.assign([partition := TopicPartition(settings.topic("events"), 0)])
            await consumer.position(partition)
            await consumer.getmany(timeout_ms=300)
            for connection in list(consumer._client._conns.values()):
                connection.close()
            await asyncio.sleep(0.1)  # in which the failed fetch begins its back-off
            raise LookupError


def test_a_write_to_a_connection_that_was_just_reset_is_retried_under_uvloop(settings):
    async def send_after_reset():
        await ensure_topics(settings)
        async with open_producer(settings) as producer:
            connection = await producer.client._get_conn(producer.client.get_random_node())
            connection._writer.transport.abort()
            with pytest.raises(KafkaConnectionError):
                connection.send(MetadataRequest([]))
            await producer.send_and_wait(settings.topic("events"), b"[]")

    uvloop.run(send_after_reset())
