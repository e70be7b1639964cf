"""Accounting lines for tests."""

import json

from streamperf.formats.sge.record import FIELDS

# The first record of a run of Grid Engine 8.1.9.
LINE = (
    "long.q:node01:physics:ana:in_ar:1:sge:0:1798194375:1798194375:1798194378:0:0:3:0.014220:0.004396"
    ":4584.000000:0:0:0:0:293:0:0:0.000000:24:0:0:0:5:6:alpha:science:NONE:1:0:0.018616:0.000008:0.000020"
    ":-l h_rt=20 -ar 1:0.000000:NONE:3399680.000000:1:1798194369"
)
UNIVA_TAIL = ":NONE:NONE:668106752:638583808:login:/home/ana:qsub run.sh:3.4:7"
# Noon on 2023-11-15, UTC.
T = 1_700_049_600


def line(submit=T, start=T + 10, end=T + 70, **changes):
    times = {"submission_time": submit, "start_time": start, "end_time": end, "ru_wallclock": end - start}
    fields = dict(zip(FIELDS, LINE.split(":"), strict=True)) | times | {"ar_sub_time": 0} | changes
    assert len(fields) == 45
    return ":".join(map(str, fields.values()))


def univa_line(**changes):
    milliseconds = {"submit": T * 1000 + 1, "start": T * 1000 + 10_200, "end": T * 1000 + 70_999}
    return line(**milliseconds | {"ru_wallclock": 60.799} | changes) + UNIVA_TAIL


def json_line(**changes):
    return json.dumps(
        {
            "job_number": 1,
            "qname": "long.q",
            "hostname": "node01",
            "owner": "ana",
            "job_name": "a: b",
            "slots": 2,
            "submission_time": T * 10**6 + 1,
            "start_time": (T + 10) * 10**6 + 2,
            "end_time": (T + 70) * 10**6 + 3,
            "usage": {"rusage": {"ru_wallclock": 60, "ru_utime": 1.5}, "eusage": {"cpu": 2.5}},
        }
        | changes
    )


def write(path, lines):
    path.write_text("".join(text + "\n" for text in lines), encoding="utf-8")
    return path
