"""`streamperf worker`."""

import click

from streamperf.cli.options import health_option, with_settings
from streamperf.settings import Settings


@click.command("worker", epilog="Example: streamperf worker --broker kafka1:9092 --health 8080")
@health_option
@with_settings
def command(settings: Settings, health: str | None) -> None:
    """Join events into the tables, the counters and the sink's journal.

    Start one, or up to one for each partition. A worker keeps nothing on local disk.
    """
    import logging

    from streamperf.engine.worker import run_worker

    logging.basicConfig(level=logging.ERROR, format="%(asctime)s worker: %(message)s")
    # Not the whole package: Faust's services chatter under the names of the modules that subclass them.
    for name in (
        "engine.worker",
        "engine.app",
        "engine.adoption",
        "engine.summing",
        "engine.presence",
        "kafka",
    ):
        logging.getLogger(f"streamperf.{name}").setLevel(logging.INFO)
    run_worker(settings, health)
