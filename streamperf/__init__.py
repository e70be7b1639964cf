"""Live, exact performance records and accounting for HPC workloads."""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "Alert",
    "AsyncPublisher",
    "AttemptRecord",
    "Counters",
    "Deleted",
    "InvalidEvent",
    "JobPerf",
    "NewerFormat",
    "Publisher",
    "Rejected",
    "Settings",
    "StreamperfError",
    "Subscription",
    "TaskPerf",
    "TaskPerfRecord",
    "Totals",
    "Window",
    "WorkPerf",
    "WorkPerfRecord",
    "Workunit",
    "load_settings",
    "subscribe",
    "usage",
]

# Each name is imported when first used, so that `import streamperf` and the command line stay light.
_HOMES = {
    "client.publish.sender": ("Totals",),
    "client.publish.publisher": ("AsyncPublisher", "Publisher"),
    "client.subscribe.subscriber": ("Deleted", "Subscription", "subscribe"),
    "client.measure.workunit": ("Workunit",),
    "errors": ("InvalidEvent", "NewerFormat", "StreamperfError"),
    "model.records": (
        "Alert",
        "AttemptRecord",
        "Counters",
        "JobPerf",
        "Rejected",
        "TaskPerf",
        "TaskPerfRecord",
        "Window",
        "WorkPerf",
        "WorkPerfRecord",
    ),
    "query.usage.frame": ("usage",),
    "settings": ("Settings", "load_settings"),
}

if TYPE_CHECKING:
    from streamperf.client.measure.workunit import Workunit
    from streamperf.client.publish.publisher import AsyncPublisher, Publisher
    from streamperf.client.publish.sender import Totals
    from streamperf.client.subscribe.subscriber import Deleted, Subscription, subscribe
    from streamperf.errors import InvalidEvent, NewerFormat, StreamperfError
    from streamperf.model.records import (
        Alert,
        AttemptRecord,
        Counters,
        JobPerf,
        Rejected,
        TaskPerf,
        TaskPerfRecord,
        Window,
        WorkPerf,
        WorkPerfRecord,
    )
    from streamperf.query.usage.frame import usage
    from streamperf.settings import Settings, load_settings
else:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
