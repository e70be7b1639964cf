"""Asking Kafka for topics' ids, which needs a newer Metadata request than aiokafka has."""

# mypy: disable-error-code="misc"

from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO

from aiokafka.client import AIOKafkaClient
from aiokafka.errors import NoError, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

from streamperf.errors import StreamperfError

_METADATA = 3
_TEXT = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)


class _Uuid:
    encode = staticmethod(bytes)

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


_BROKERS = CompactArray(Int32)
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    *((name, Int32) for name in ("number", "leader", "leader_epoch")),
    *((name, _BROKERS) for name in ("replicas", "in_sync", "offline")),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("name", _TEXT),
    ("id", _Uuid),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("authorized_operations", Int32),
    _TAGS,
)


class _Response(Response):
    API_KEY = _METADATA
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
    )


class _RequestV10(RequestStruct):
    API_KEY = _METADATA
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("name", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class _Request(Request[_RequestV10]):
    API_KEY = _METADATA

    def __init__(self, topics: Sequence[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: type[_RequestV10]) -> _RequestV10:
        return request_struct_class(
            [(bytes(16), topic, {}) for topic in self._topics], False, False, False, {}
        )


async def topic_ids(client: AIOKafkaClient, topics: Sequence[str]) -> dict[str, str]:
    """Raises a KafkaError if the broker does not answer, or lacks one of the topics."""
    try:
        response = await client.send(client.get_random_node(), _Request(topics))
    except NotImplementedError:
        raise StreamperfError("this Kafka has no topic ids. streamperf needs version 2.8 or later.") from None
    ids = {}
    for code, topic, identity, *_ in response.topics:
        if for_code(code) is not NoError:
            raise for_code(code)(topic)
        ids[topic] = identity.hex()
    return ids


async def require_access(client: AIOKafkaClient, topics: Sequence[str]) -> None:
    """Raises if this user may not see one of the topics. Kafka's lists leave those out, as if they were absent."""
    for topic in topics:
        with suppress(UnknownTopicOrPartitionError):
            await topic_ids(client, [topic])
