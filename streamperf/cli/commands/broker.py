"""`streamperf broker`."""

import logging
import time
from pathlib import Path

import click


@click.command(epilog="Example: streamperf broker --data kafka-data --port 9092")
@click.option(
    "--data",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where Kafka keeps its topics and its log.",
)
@click.option("--port", metavar="N", default=9092, show_default=True, type=click.IntRange(1, 65535))
def command(data: Path, port: int) -> None:
    """Run a local Apache Kafka on 127.0.0.1, until stopped."""
    from streamperf.local.broker import LocalKafka
    from streamperf.local.supervisor import until_stopped

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with until_stopped(), LocalKafka(data, port) as kafka:
        click.echo(f"Kafka is ready at {kafka.address}. Ctrl-C stops it.", err=True)
        while kafka.running:
            time.sleep(0.5)
        raise kafka.failure("has stopped")
