"""What the engine overrides or relies on in Faust and aiokafka is still there. Read the new source if one fails."""

import inspect

import faust
import pytest
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.subscription_state import Assignment, TopicPartitionState
from aiokafka.producer.sender import BaseHandler, EndTxnHandler
from faust.app import BootStrategy
from faust.tables.base import Collection
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport.base import Transport
from faust.transport.consumer import Consumer, ThreadDelegateConsumer
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, ConsumerRebalanceListener

from streamperf.engine.app import BatchSchema, PerfApp
from streamperf.engine.consumer import BatchConsumer, BatchThread
from streamperf.engine.table import ShardStore, ShardTable

# The methods that override nothing.
OURS = {
    BatchThread: {"fetch", "log_end", "leave"},
    BatchConsumer: set(),
    BatchSchema: set(),
    PerfApp: set(),
    ShardStore: {"_take_over"},
    ShardTable: {"shards"},
}
METHODS = [
    (kind, name)
    for kind in OURS
    for name, member in vars(kind).items()
    if inspect.isfunction(member) and member.__module__ == kind.__module__
]

# Each claim, the code that makes it true, and the phrases that this has, in order.
RELIED_ON = {
    "a store fences before recovery reads": (
        TableManager.on_rebalance,
        ["table.on_rebalance", "self.recovery.on_rebalance"],
    ),
    "a table tells its store the generation": (
        Collection.on_rebalance,
        ["self.data.on_rebalance", "generation_id"],
    ),
    "the generation is the group's": (
        ConsumerRebalanceListener.on_partitions_assigned,
        ["_coordinator.generation"],
    ),
    "a table makes its own store": (Collection, ["self._new_store()"]),
    "recovery starts from the store's offset": (Recovery._add, ["table.persisted_offset(tp)"]),
    "recovery hands the changelog to the store": (Recovery.flush_buffers, ["table.apply_changelog_batch"]),
    "recovery ends by the offsets of messages": (
        Recovery,
        ["offset = message.offset", "offsets[tp] = offset"],
    ),
    "recovery seeks with seek_wait": (Recovery._seek_offsets, ["consumer.seek_wait"]),
    "only perform_seek seeks the input": (Recovery.on_recovery_completed, ["consumer.perform_seek()"]),
    "the flow stops before a revocation is signalled": (
        faust.App._on_partitions_revoked,
        ["consumer.stop_flow", "self.on_partitions_revoked.send"],
    ),
    "tables are rebalanced before an assignment is signalled": (
        faust.App._on_partitions_assigned,
        ["self.tables.on_rebalance", "self.on_partitions_assigned.send", "self.crash(exc)"],
    ),
    "Faust's producer can be left out": (BootStrategy, ["enable_kafka_producer"]),
    "the transport's consumer class can be replaced": (Transport.create_consumer, ["self.Consumer("]),
    "the consumer makes its own thread": (ThreadDelegateConsumer.__init__, ["self._new_consumer_thread()"]),
    "the thread makes its own client": (
        AIOKafkaConsumerThread._create_consumer,
        ["self._create_worker_consumer"],
    ),
    "seeking goes through _seek_wait": (AIOKafkaConsumerThread.seek_wait, ["self._seek_wait"]),
    "a log's end is asked of the broker": (AIOKafkaConsumerThread._highwaters, ["consumer.end_offsets"]),
    "messages come from getmany, and only _read_offset drops any": (
        Consumer._drain_messages,
        ["self.getmany", "self._read_offset", "if r_offset is None or offset >= r_offset"],
    ),
    "every offset commit goes through commit": (Consumer._commit_handler, ["await self.commit()"]),
    "a fetch notes the log's end and the time": (
        Fetcher._proc_fetch_request,
        ["tp_state.highwater = highwater", "tp_state.timestamp = now_ms"],
    ),
    "a partition's state can be looked up": (Assignment, ["def active", "def state_value"]),
    "a partition's state has its position": (TopicPartitionState, ["self.highwater", "def position"]),
    "a commit is an EndTxnRequest": (EndTxnHandler.create_request, ["EndTxnRequest("]),
    "only a KafkaError from the client's send is retried": (
        BaseHandler.do,
        ["self._sender.client.send(", "except KafkaError"],
    ),
}


def parameters(function):
    return list(inspect.signature(function).parameters.values())


@pytest.mark.parametrize(("kind", "name"), METHODS)
def test_each_override_fits_what_it_overrides(kind, name):
    inherited = getattr(super(kind, kind), name, None)
    assert (inherited is None) == (name in OURS[kind])
    if inherited:
        own = vars(kind)[name]
        inspect.signature(own).bind(*(p for p in parameters(inherited) if p.kind == p.POSITIONAL_OR_KEYWORD))
        assert inspect.iscoroutinefunction(own) == inspect.iscoroutinefunction(inherited)


@pytest.mark.parametrize("claim", RELIED_ON)
def test_what_the_engine_relies_on_still_holds(claim):
    code, phrases = RELIED_ON[claim]
    source = inspect.getsource(getattr(code, "fun", code))  # a service's task wraps its function
    for phrase in phrases:
        _, found, source = source.partition(phrase)
        assert found, phrase
