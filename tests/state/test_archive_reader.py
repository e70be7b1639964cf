from streamperf.core.archive import ArchiveIndex, Pack
from streamperf.engine.archiving import Archive
from streamperf.kafka.connection import open_producer
from streamperf.kafka.pieces import split
from streamperf.kafka.topics import ensure_topics
from streamperf.model.codec import encode_msgpack
from streamperf.state.archive_reader import open_archive


async def test_each_job_is_fetched_as_last_archived_however_large_or_far_apart(settings):
    large = bytes(range(256)) * 10_000
    packs = [
        {"a": b"old", "b": b"kept"},
        {"large": large},
        *({f"j{n}": b""} for n in range(40)),
        {"a": b"new"},
    ]
    index = ArchiveIndex({})
    await ensure_topics(settings)
    async with open_producer(settings) as producer:
        for jobs in packs:
            sent = [
                await producer.send_and_wait(settings.topic("archive"), piece, b"key", partition=1)
                for piece in split(encode_msgpack(Pack(jobs=jobs)))
            ]
            index.add([(sent[0].offset, jobs)], [], len(sent), {})
    # As if its hash were that of a job in the first pack.
    index.add([(0, ["collision"])], [], 0, {})

    async with open_archive(settings) as reader:
        archive = Archive(reader, 1, index)
        found = await archive.fetch(["a", "large", "j3", "collision", "never"])
        assert found == {"a": b"new", "large": large, "j3": b""}
        assert await archive.fetch(["b"]) == {"b": b"kept"}
        assert await archive.fetch(["never"]) == {}
