"""The configs that topics are made with, and what is wrong with those that they have."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from streamperf.errors import StreamperfError
from streamperf.kafka.catalog import BOOKS_TOPICS, INPUT_TOPICS, TOPICS
from streamperf.model.limits import MAX_RECORD_BYTES
from streamperf.settings import Settings

# Whose records a role of ours must read, every one.
_QUEUES = (*INPUT_TOPICS, "journal", "partials")


class TopicFacts(NamedTuple):
    partitions: int
    # Of the partition that has fewest.
    replicas: int
    in_sync: int
    # Empty if this user may not read them.
    configs: Mapping[str, str] = {}
    # Whether it has any config of its own. One that a client's request created has none.
    configured: bool = True


class TopicFault(Struct, frozen=True):
    # A worker does not start with a fatal one.
    severity: Literal["fatal", "problem", "warning"]
    message: str
    advice: str


def replicas_wanted(settings: Settings, brokers: int) -> int:
    return settings.replication or min(3, brokers)


def essential_configs(name: str) -> dict[str, str]:
    configs = {
        "cleanup.policy": "delete" if TOPICS[name].keeps == "stream" else "compact",
        "max.message.bytes": str(MAX_RECORD_BYTES + 65_536),
    }
    if name in (*INPUT_TOPICS, "workers"):
        # Time is the broker's word, whatever a client's or a worker's clock says.
        configs["message.timestamp.type"] = "LogAppendTime"
    return configs


def topic_configs(name: str, settings: Settings, replicas: int) -> dict[str, str]:
    """With the site's own, from the setting `topic_configs`."""
    configs = essential_configs(name) | {"min.insync.replicas": str(max(1, replicas - 1))}
    if TOPICS[name].keeps == "stream":
        configs["retention.ms"] = str(int(settings.retention * 1000))
    if name == "counters":
        # Only the latest matter, and a site with many pools writes large ones.
        configs |= {"retention.bytes": str(256 * 2**20), "segment.bytes": str(64 * 2**20)}
    if TOPICS[name].keeps == "changelog":
        configs |= {
            "segment.bytes": str(4 * 2**20),
            "segment.ms": "600000",
            "min.cleanable.dirty.ratio": "0.2",
            "delete.retention.ms": "900000",
        }
    overrides = _overrides(settings)
    configs |= overrides.get("", {}) | overrides.get(name, {})
    return {key: value for key, value in configs.items() if value}


def topic_faults(settings: Settings, topics: Mapping[str, TopicFacts], brokers: int) -> Iterator[TopicFault]:
    for name, facts in topics.items():
        if facts.configs:
            yield from _config_faults(settings, name, facts.configs)
    if not all(facts.configs for facts in topics.values()):
        yield TopicFault(
            "warning",
            "The topics' configs were not checked, since this user may not read them.",
            f"Grant it DescribeConfigs on the topics {settings.topic('*')}.",
        )
    wanted = replicas_wanted(settings, brokers)
    if few := [name for name, facts in topics.items() if facts.replicas < wanted]:
        yield TopicFault(
            "warning",
            f"Fewer than {wanted} replicas keep {_listed(settings, few)}, so one broker's loss can lose books.",
            "Add replicas with kafka-reassign-partitions.sh, or set `replication` to the number that you mean.",
        )
    if behind := [name for name, facts in topics.items() if facts.in_sync < facts.replicas]:
        yield TopicFault(
            "warning",
            f"Not all replicas of {_listed(settings, behind)} are in sync.",
            "Check that all brokers are up.",
        )


def _config_faults(settings: Settings, name: str, configs: Mapping[str, str]) -> Iterator[TopicFault]:
    def fault(
        severity: Literal["fatal", "problem", "warning"], key: str, right: str, harm: str
    ) -> TopicFault:
        topic = settings.topic(name)
        command = ["kafka-configs.sh", "--bootstrap-server", settings.broker, "--alter", "--topic", topic]
        return TopicFault(
            severity,
            f"Topic {topic} has {key}={configs[key]}, so {harm}.",
            f"Run: {shlex.join([*command, '--add-config', f'{key}={right}'])}",
        )

    policy = set(configs.get("cleanup.policy", "").replace(" ", "").split(",")) - {""}
    if name in BOOKS_TOPICS and "delete" in policy:
        yield fault("fatal", "cleanup.policy", "compact", "Kafka will delete the books")
    elif TOPICS[name].keeps != "stream" and policy == {"delete"}:
        yield fault("warning", "cleanup.policy", "compact", "its older rows will go missing")
    elif TOPICS[name].keeps == "stream" and "compact" in policy and name not in ("accounting", "alerts"):
        yield fault("fatal", "cleanup.policy", "delete", "Kafka will drop or refuse its records")
    if name in _QUEUES and configs.get("retention.bytes", "-1") != "-1":
        yield fault("warning", "retention.bytes", "-1", "a backfill can be deleted before it is read")
    if name in (*INPUT_TOPICS, "workers") and configs.get("message.timestamp.type") == "CreateTime":
        yield fault("problem", "message.timestamp.type", "LogAppendTime", "clients' clocks move the timers")
    if int(configs.get("max.message.bytes", MAX_RECORD_BYTES)) < MAX_RECORD_BYTES:
        right = essential_configs(name)["max.message.bytes"]
        yield fault("problem", "max.message.bytes", right, "a large job will stop its partition")
    if name in BOOKS_TOPICS and configs.get("unclean.leader.election.enable") == "true":
        yield fault("warning", "unclean.leader.election.enable", "false", "a failover can lose checkpoints")


def _listed(settings: Settings, names: list[str]) -> str:
    return f"{len(names)} topics" if len(names) > 3 else ", ".join(map(settings.topic, names))


def _overrides(settings: Settings) -> dict[str, dict[str, str]]:
    """By the topic's name. Those for all topics have none."""
    overrides: dict[str, dict[str, str]] = {}
    for item in settings.topic_configs.split():
        target, equals, value = item.partition("=")
        name, _, key = target.rpartition(":")
        if not (key and equals) or (name and name not in TOPICS):
            raise StreamperfError(
                f"bad setting: `topic_configs` has {item!r}. Give KEY=VALUE or TOPIC:KEY=VALUE, with spaces "
                f"between them. The topics are {', '.join(TOPICS)}."
            )
        overrides.setdefault(name, {})[key] = value
    return overrides
