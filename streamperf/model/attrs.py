"""The descriptive `attrs` and the measured `usage` that events may carry."""

from typing import Annotated, TypedDict

from msgspec import Meta

from streamperf.model.limits import MAX_CORES, Amount, Cores, Count, Integer

USER_PREFIX = "x_"

Text = str | Integer
# Bounded so that each fits a 64-bit column, each time is a date, and cores times seconds fit too.
Quantity = Count | Annotated[float, Meta(ge=0, le=1e18)]
Number = Integer | Annotated[float, Meta(ge=-1e18, le=1e18)]
Seconds = Annotated[int, Meta(ge=-(10**10), le=10**10)] | Annotated[float, Meta(ge=-1e10, le=1e10)]
Moment = Annotated[int, Meta(ge=0, le=10**10)]
Processors = (
    Annotated[int, Meta(ge=-MAX_CORES, le=MAX_CORES)] | Annotated[float, Meta(ge=-MAX_CORES, le=MAX_CORES)]
)


class GwfFields(TypedDict, total=False):
    """Fields of a GWF row that no event carries, or not exactly. They are written as given."""

    SubmitTime: Seconds
    WaitTime: Seconds
    RunTime: Seconds
    NProcs: Processors
    AverageCPUTimeUsed: Number
    UsedMemory: Number
    ReqNProcs: Number
    ReqTime: Number
    ReqMemory: Number
    Status: Number
    LastRunSiteID: str
    JobStructure: str
    JobStructureParams: str
    UsedNetwork: Number
    UsedLocalDiskSpace: Number
    UsedResources: str
    ReqPlatform: str
    ReqNetwork: Number
    ReqLocalDiskSpace: Number
    ReqResources: str


class Attrs(TypedDict, total=False):
    """What describes a job or an attempt. Keys that start with `x_` are the user's, and are carried through."""

    name: Text
    job_number: Text
    owner: Text
    group: Text
    project: Text
    department: Text
    account: Text
    queue: Text
    pool: Text
    priority: Integer
    executable: Text
    partition: Text
    site: Text
    vo: Text
    req_cores: Count
    req_time: Quantity
    req_memory: Quantity
    qos: Text
    billing: Annotated[int, Meta(ge=0, le=10**12)] | Annotated[float, Meta(ge=0, le=1e12)]
    eligible: Moment | Annotated[float, Meta(ge=0, le=1e10)]
    gpu_type: Text
    source: Text
    raw_id: Text
    reason: Text
    gwf: GwfFields

    # The rest of a Grid Engine accounting line.
    granted_pe: Text
    slots: Cores
    arid: Count
    ar_sub_time: Count
    category: Text
    pe_taskid: Text
    task_number: Count
    hostname: Text
    submission_time: Moment
    start_time: Moment
    end_time: Moment


class Usage(TypedDict, total=False):
    """What an attempt used, in Grid Engine's names and units."""

    ru_utime: Amount
    ru_stime: Amount
    ru_maxrss: Amount
    ru_ixrss: Amount
    ru_ismrss: Amount
    ru_idrss: Amount
    ru_isrss: Amount
    ru_minflt: Amount
    ru_majflt: Amount
    ru_nswap: Amount
    ru_inblock: Amount
    ru_oublock: Amount
    ru_msgsnd: Amount
    ru_msgrcv: Amount
    ru_nsignals: Amount
    ru_nvcsw: Amount
    ru_nivcsw: Amount
    cpu: Amount
    mem: Amount
    io: Amount
    iow: Amount
    maxvmem: Amount
    failed: Count

    # What Grid Engine does not measure.
    read_bytes: Amount
    write_bytes: Amount
    cpu_wait: Amount
    shared_cpu: bool
    shared_memory: bool
    shared_io: bool
