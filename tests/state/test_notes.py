import json

import pytest

from streamperf.errors import NewerFormat
from streamperf.kafka.connection import open_producer
from streamperf.kafka.topics import ensure_topics
from streamperf.state.notes import PartitionNote, read_notes
from tests.support import ROOT

SAMPLE = json.loads((ROOT / "tests/samples/v1/notes.json").read_text())


async def test_the_rows_of_version_1_are_read_and_a_newer_one_is_refused(settings):
    await ensure_topics(settings)
    async with open_producer(settings) as producer:
        for key, row in SAMPLE["workers"].items():
            await producer.send_and_wait(settings.topic("workers"), json.dumps(row).encode(), key.encode())
        [worker], [order], [loss] = await read_notes(settings)
        assert (worker.name, worker.damaged, order.offset, loss.message) == ("h:7", True, 41, "Lost.")
        await producer.send_and_wait(settings.topic("workers"), b'{"v": 2}', b"worker b")
    with pytest.raises(NewerFormat):
        await read_notes(settings)


def test_an_offsets_note_of_version_1_is_read_and_so_is_an_offset_without_one():
    note = PartitionNote.decode(json.dumps(SAMPLE["offset"]))
    assert (note.tries, note.suspect, len(note.losses)) == (4, "events:1:41", 1)
    assert PartitionNote.decode("") == PartitionNote.decode("another tool's") == PartitionNote()
