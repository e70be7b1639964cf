"""The AsyncAPI document of the public topics."""

from typing import Any

from streamperf.kafka.topics import INPUT_TOPICS, TOPICS
from streamperf.model.events import JobEvent
from streamperf.model.records import DERIVED_TOPICS, RECORD_VERSION
from streamperf.settings import DAY, Settings
from tools.reference.schemas import EVENTS

KEYS = {
    "events": "the job",
    "nodes": "the node or pool",
    "work-perf": "`[job, task, rank]` as JSON",
    "task-perf": "`[job, task]` as JSON",
    "job-perf": "`[job]` as JSON",
    "accounting": "`[job, task, rank, attempt]` as JSON",
    "alerts": "the job or node",
    "windows": "`start` as decimal text",
}

_SCHEMA_FORMAT = "application/schema+json;version=draft-07"


def retention(topic: str) -> str:
    if TOPICS[topic].keeps == "stream":
        return f"the setting `retention` ({Settings().retention / DAY:g} days)"
    return "the latest of each key, for ever"


def asyncapi() -> dict[str, Any]:
    topics = (*INPUT_TOPICS, *DERIVED_TOPICS)
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "streamperf",
            "version": str(RECORD_VERSION),
            "description": (
                "The workers receive events and send derived records. An input record is MessagePack or JSON, and "
                "holds one event or a list of them. A derived record is MessagePack, or JSON if the workers have "
                '`encoding = "json"`. Read with `isolation.level=read_committed`. On the perf tables and '
                "`accounting` a null value deletes its key."
            ),
        },
        "defaultContentType": "application/msgpack",
        "servers": {
            "kafka": {
                "host": "{broker}",
                "protocol": "kafka",
                "variables": {"broker": {"default": Settings().broker}},
            }
        },
        "channels": {topic: _channel(topic) for topic in topics},
        "operations": {
            topic: {
                "action": "receive" if topic in INPUT_TOPICS else "send",
                "channel": {"$ref": f"#/channels/{topic}"},
            }
            for topic in topics
        },
    }


def _channel(topic: str) -> dict[str, Any]:
    defaults = Settings()
    stream = TOPICS[topic].keeps == "stream"
    configuration: dict[str, Any] = {"cleanup.policy": ["delete" if stream else "compact"]}
    if stream:
        configuration["retention.ms"] = int(defaults.retention * 1000)
    return {
        "address": "{cluster}." + topic,
        "description": f"Holds {TOPICS[topic].purpose.removeprefix('input: ')}. Retention: {retention(topic)}.",
        "parameters": {"cluster": {"description": "The cluster's name.", "default": defaults.cluster}},
        "messages": _messages(topic),
        "bindings": {
            "kafka": {
                "partitions": defaults.partitions if TOPICS[topic].partitioned else 1,
                "topicConfiguration": configuration,
            }
        },
    }


def _messages(topic: str) -> dict[str, Any]:
    def message(name: str, schema: dict[str, Any]) -> dict[str, Any]:
        keyed = {"bindings": {"kafka": {"key": {"type": "string", "description": KEYS.get(topic)}}}}
        payload = {"schemaFormat": _SCHEMA_FORMAT, "schema": schema}
        return {"name": name, "payload": payload} | (keyed if topic in KEYS else {})

    if topic in DERIVED_TOPICS:
        return {topic: message(topic, {"$ref": f"records/{topic}.json"})}
    events = {
        tag: {"$ref": f"events/{tag}.json"}
        for tag, kind in EVENTS.items()
        if issubclass(kind, JobEvent) == (topic == "events")
    }
    messages = {tag: message(tag, schema) for tag, schema in events.items()}
    return messages | {"list": message("list", {"type": "array", "items": {"oneOf": list(events.values())}})}
