"""The checkout and deliver join in Quix Streams, with state and a changelog."""

import sys

import msgpack
from quixstreams import Application
from quixstreams.models import Deserializer, Serializer

broker, cluster, folder = sys.argv[1:]
started = False


class Unpack(Deserializer):
    def __call__(self, value, ctx):
        return msgpack.unpackb(value)


class Pack(Serializer):
    def __call__(self, value, ctx):
        return msgpack.packb(value)


def is_attempt(event):
    global started
    if not started:
        started = True
        print("working", flush=True)
    return event["type"] in ("work.checkout", "work.deliver")


def join(event, state):
    # State is already scoped to the message's key, the job.
    key = str(event["rank"])
    other = state.get(key)
    if other is None:
        state.set(key, event)
        return None
    state.delete(key)
    checkout, deliver = (other, event) if event["type"] == "work.deliver" else (event, other)
    return {
        "job": event["job"],
        "rank": event["rank"],
        "client_id": checkout["client_id"],
        "clientresp": int(deliver["time"]) - int(checkout["time"]),
    }


app = Application(
    broker_address=broker,
    consumer_group=f"{cluster}.workers",
    auto_offset_reset="earliest",
    state_dir=folder,
    loglevel="WARNING",
)
events = app.dataframe(app.topic(f"{cluster}.events", value_deserializer=Unpack()))
joined = events.filter(is_attempt).apply(join, stateful=True).filter(lambda record: record is not None)
joined.to_topic(app.topic(f"{cluster}.work-perf", value_serializer=Pack()))
app.run()
