"""`streamperf exec`."""

import os
from typing import Any, get_args, get_type_hints

import click
import msgspec

from streamperf.cli.options import with_settings
from streamperf.errors import InvalidEvent
from streamperf.settings import Settings


def _parse_attrs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    from streamperf.model.attrs import USER_PREFIX, Attrs

    kinds = get_type_hints(Attrs) if pairs else {}
    attrs: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        if key not in kinds and not key.startswith(USER_PREFIX):
            raise click.BadParameter(f"{key!r} is not a known attr; name your own like {USER_PREFIX + key!r}")
        attrs[key] = text
        if key in kinds and str not in (kinds[key], *get_args(kinds[key])):
            try:
                attrs[key] = msgspec.convert(text, kinds[key], strict=False)
            except msgspec.ValidationError as error:
                raise click.BadParameter(f"{key}: {error}") from None
    return attrs


@click.command(
    "exec",
    context_settings={"allow_interspersed_args": False},
    epilog="Example: streamperf exec --job align-7 --input reads.fq --output out.sam -- ./align.sh reads.fq",
)
@click.option("--job", metavar="NAME", help="The job.  [default: the scheduler's job id]")
@click.option("--task", metavar="NAME", help="The task. Give each command of one job its own.  [default: 0]")
@click.option(
    "--rank", type=click.IntRange(min=0), metavar="N", help="The workunit.  [default: the array index, or 0]"
)
@click.option(
    "--cores", type=click.IntRange(min=0), metavar="N", help="Cores held.  [default: the scheduler's, or 1]"
)
@click.option("--client-id", metavar="NAME", help="Who runs it.  [default: the host's name]")
@click.option(
    "--input", "inputs", multiple=True, metavar="PATH", help="A file or folder to size before the run."
)
@click.option("--output", "outputs", multiple=True, metavar="PATH", help="A file or folder to size after it.")
@click.option(
    "--attr",
    "attrs",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_attrs,
    help="Such as project=p or pool=bio.",
)
@click.option(
    "--heartbeat",
    type=click.FloatRange(min=0.01),
    default=30.0,
    show_default=True,
    metavar="SECONDS",
    help="Three silent heartbeats make the attempt lost.",
)
@click.option("--quiet", is_flag=True, help="Print no warnings, such as that events were spooled.")
@click.argument("argv", metavar="COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@with_settings
def command(
    settings: Settings,
    argv: tuple[str, ...],
    job: str | None,
    task: str | None,
    rank: int | None,
    cores: int | None,
    client_id: str | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    attrs: dict[str, Any],
    heartbeat: float,
    quiet: bool,
) -> None:
    """Run a command as a workunit, and measure it.

    Its streams, signals and exit status pass through. Under Slurm or Grid Engine the job, rank, cores, queue and
    account come from the environment. With no broker, the events are spooled and the command runs all the same.
    With the setting `collected`, it only adds its measurements to the scheduler's job.
    """
    import logging

    from streamperf.client.measure.allocation import find_allocation
    from streamperf.client.measure.command import describe, run
    from streamperf.client.measure.process import exit_like

    found = find_allocation(os.environ)
    if job is None and found.job is None:
        raise click.UsageError(
            "Name the job with --job: there is no Slurm or Grid Engine job to take it from."
        )
    if quiet:
        logging.disable()
    only_measure = False
    if settings.collected and found.job is not None:
        from streamperf.client.measure.collected import collected_work

        # The collector bills the cores.
        cores = cores or 0
        if job in (None, found.job, os.environ.get("SLURM_JOB_ID")):
            if (work := collected_work(os.environ, settings.collected_source)) is None:
                os.execvp(argv[0], argv)
            (job, task, rank), only_measure = work, True
    try:
        checkout = describe(
            argv,
            job=str(found.job) if job is None else job,
            task=found.task if task is None else task,
            rank=found.rank if rank is None else rank,
            cores=found.cores if cores is None else cores,
            client_id=client_id,
            heartbeat=heartbeat,
            attrs=found.attrs_for(job) | attrs,
        )
    except InvalidEvent as error:
        raise click.UsageError(str(error)) from None
    exit_like(run(argv, checkout, settings, inputs, outputs, only_measure))
