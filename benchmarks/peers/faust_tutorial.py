"""The checkout and deliver join as Faust's tutorial teaches: a Record, an agent and a table."""

import sys

import faust
import msgpack
from faust.serializers import codecs

broker, cluster, folder = sys.argv[1:]


class MessagePack(codecs.Codec):
    def _dumps(self, value):
        return msgpack.packb(value)

    def _loads(self, data):
        return msgpack.unpackb(data)


codecs.register("msgpack", MessagePack())


class Event(faust.Record, serializer="msgpack"):
    type: str
    time: float
    job: str
    rank: int = 0
    client_id: str = ""


class Joined(faust.Record, serializer="msgpack"):
    job: str
    rank: int
    client_id: str
    clientresp: int


app = faust.App(f"{cluster}.workers", broker=f"kafka://{broker}", datadir=folder, web_enabled=False)
events = app.topic(f"{cluster}.events", key_type=str, value_type=Event, key_serializer="raw")
output = app.topic(f"{cluster}.work-perf", value_type=Joined, key_serializer="raw")
waiting = app.Table("waiting", partitions=8)


@app.agent(events)
async def join(stream):
    async for number, event in stream.enumerate():
        if not number:
            print("working", file=sys.__stdout__, flush=True)
        if event.type not in ("work.checkout", "work.deliver"):
            continue
        key = f"{event.job}/{event.rank}"
        if key not in waiting:
            waiting[key] = event
            continue
        other = waiting.pop(key)
        checkout, deliver = (other, event) if event.type == "work.deliver" else (event, other)
        joined = Joined(event.job, event.rank, checkout.client_id, int(deliver.time) - int(checkout.time))
        await output.send(key=key, value=joined)


faust.Worker(app, loglevel="ERROR", quiet=True).execute_from_commandline()
