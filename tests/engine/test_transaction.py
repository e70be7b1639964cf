import asyncio
from contextlib import suppress

import pytest
from aiokafka import AIOKafkaClient, TopicPartition
from aiokafka.errors import KafkaConnectionError, KafkaError, ProducerFenced
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.structs import OffsetAndMetadata

from streamperf.engine import transaction
from streamperf.engine.transaction import Writer
from streamperf.kafka.bundles import bundled, unbundle
from streamperf.kafka.connection import open_admin, open_consumer
from streamperf.kafka.topics import ensure_topics, worker_group


@pytest.fixture
async def fence(settings):
    async def new_writer():
        writers.append(await Writer.fence(settings, "test"))
        return writers[-1]

    writers = []
    await ensure_topics(settings)
    yield new_writer
    for writer in writers:
        with suppress(KafkaError):
            await writer.close()


async def commit(writer, value):
    async with writer.transaction({}):
        await writer.write("journal", 0, [(None, value)])


async def first_committed(settings):
    async with open_consumer(settings, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(settings.topic("journal"), 0)])
        return (await asyncio.wait_for(consumer.getone(), 60)).value


async def test_a_successor_aborts_the_open_transaction_and_its_owner_cannot_commit(settings, fence):
    former = await fence()
    with pytest.raises(ProducerFenced):
        async with former.transaction({}):
            await former.write("journal", 0, [(None, b"stale")])
            await commit(await fence(), b"fresh")
    assert await first_committed(settings) == b"fresh"


async def test_whole_batches_hold_only_committed_records_from_the_offset_sought(settings, fence):
    writer, place = await fence(), TopicPartition(settings.topic("journal"), 0)
    async with writer.transaction({}):
        await writer.write("journal", 0, [(None, b"read"), (None, b"unread")])
    with pytest.raises(ProducerFenced):
        async with writer.transaction({}):
            await writer.write("journal", 0, [(None, b"aborted")])
            await commit(await fence(), b"last")
    async with open_consumer(settings, value_deserializer=bundled) as consumer:
        consumer.assign([place])
        consumer.seek(place, 1)
        bundles = [await asyncio.wait_for(consumer.getone(), 60) for _ in range(2)]
    assert [record.value for record in unbundle(bundles, 1)] == [b"unread", b"last"]


async def test_a_transaction_that_stands_still_is_given_up(fence, monkeypatch):
    writer = await fence()
    monkeypatch.setattr(transaction, "PATIENCE", 0.1)
    with pytest.raises(TimeoutError):
        async with writer.transaction({}):
            await asyncio.Event().wait()


async def test_a_commit_whose_answer_is_lost_is_not_sent_again(settings, fence, monkeypatch):
    send, commits = AIOKafkaClient.send, []

    async def losing_answers(client, node, request, **options):
        answer = await send(client, node, request, **options)
        if isinstance(request, EndTxnRequest):
            commits.append(request)
            if len(commits) == 1:
                raise KafkaConnectionError("the connection broke")
        return answer

    monkeypatch.setattr(AIOKafkaClient, "send", losing_answers)
    with pytest.raises(KafkaError):
        await commit(await fence(), b"once")
    assert len(commits) == 1
    assert await first_committed(settings) == b"once"


async def test_only_the_latest_owner_can_prove_it_and_that_commits_nothing(settings, fence):
    offsets = {TopicPartition(settings.topic("events"), 0): OffsetAndMetadata(7, "")}
    former, latest = await fence(), await fence()
    with pytest.raises(ProducerFenced):
        await former.prove_ownership(offsets)
    await latest.prove_ownership(offsets)
    async with open_admin(settings) as admin:
        assert not await admin.list_consumer_group_offsets(worker_group(settings))
