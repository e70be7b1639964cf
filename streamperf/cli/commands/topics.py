"""`streamperf topics`."""

import shlex

import click

from streamperf.cli.options import json_option, with_settings
from streamperf.settings import Settings


@click.command(epilog="Example: streamperf topics --cluster hpc | sh")
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Print the commands that create the cluster's topics, for a site that makes them by hand.

    They follow the settings `partitions`, `replication` (3 if unset), `retention` and `topic_configs`.
    Kafka is not asked.
    """
    from streamperf.kafka.catalog import TOPICS
    from streamperf.kafka.topic_configs import topic_configs
    from streamperf.model.codec import encode_json

    replicas = settings.replication or 3
    for name, kind in TOPICS.items():
        topic, configs = settings.topic(name), topic_configs(name, settings, replicas)
        partitions = settings.partitions if kind.partitioned else 1
        if as_json:
            plan = {"topic": topic, "partitions": partitions, "replicas": replicas, "configs": configs}
            click.echo(encode_json(plan))
            continue
        words = ["kafka-topics.sh", "--bootstrap-server", settings.broker, "--create", "--if-not-exists"]
        words += ["--topic", topic, "--partitions", str(partitions), "--replication-factor", str(replicas)]
        words += [word for key, value in configs.items() for word in ("--config", f"{key}={value}")]
        click.echo(shlex.join(words))
