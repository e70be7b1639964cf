"""Reading files as an import would, and publishing nothing."""

from contextlib import closing

from msgspec.structs import replace

from streamperf.importing.comparing import compared_batches
from streamperf.importing.importer import Importer
from streamperf.importing.totals import Totals
from streamperf.settings import Settings

_CONNECT_SECONDS = 3.0


async def count_import(settings: Settings, importer: Importer) -> Totals:
    """It needs no Kafka, and creates nothing in one."""
    totals = Totals()
    impatient = replace(settings, connect_timeout=min(settings.connect_timeout, _CONNECT_SECONDS))
    with closing(importer):
        async for batch in compared_batches(impatient, importer):
            totals.add(batch.events)
    return totals
