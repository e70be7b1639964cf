"""One record as `qacct -j` prints it, byte for byte."""

import functools
import signal
import time

from streamperf.formats.sge.record import Record
from streamperf.text import printable

# What qacct prints for each `failed` code.
_FAILURES = {
    1: "assumedly before job",
    2: "on executing shepherd",
    3: "before writing config",
    4: "before writing pid",
    5: "on reading config file",
    6: "setting processor set",
    7: "before prolog",
    8: "in prolog",
    9: "before pestart",
    10: "in pestart",
    11: "before job",
    12: "before pestop",
    13: "in pestop",
    14: "before epilog",
    15: "in epilog",
    16: "releasing processor set",
    17: "through signal",
    18: "shepherd returned error",
    19: "before writing exit_status",
    20: "found unexpected error file",
    21: "in recognizing job",
    22: "removed manually",
    24: "migrating",
    25: "rescheduling",
    26: "opening input/output file",
    27: "searching requested shell",
    28: "changing into working directory",
    29: "AFS setup",
    30: "application error returned",
    31: "accessing sgepasswd file",
    32: "entry is missing in sgepasswd file",
    33: "wrong password",
    34: "communicating with Grid Engine Helper Service",
    35: "before job in Grid Engine Helper Service",
    36: "checking configured daemons",
    37: "qmaster enforced h_rt, h_cpu, or h_vmem limit",
    38: "adding supplementary group",
    100: "assumedly after job",
}
_UNITS = ((2**40, "TB"), (2**30, "GB"), (2**20, "MB"), (2**10, "KB"))
_GIB = 2**30
_VALUE_WIDTH = 20


def listing(record: Record) -> str:
    return f"""\
==============================================================
qname        {_text(record.qname)}
hostname     {_text(record.hostname)}
group        {_text(record.group)}
owner        {_text(record.owner)}
project      {_text(record.project)}
department   {_text(record.department)}
jobname      {_text(record.job_name)}
jobnumber    {signed(record.job_number):<20}
taskid       {_if_defined(record.task_number)}
account      {_text(record.account)}
priority     {signed(record.priority):<20}
qsub_time    {_date(record.submission_time)}
start_time   {_date(record.start_time) if record.start_time else "-/-"}
end_time     {_date(record.end_time) if record.end_time else "-/-"}
granted_pe   {_text(record.granted_pe)}
slots        {signed(record.slots):<20}
failed       {_failure(signed(record.failed))}
exit_status  {_exit_status(record.exit_status)}
ru_wallclock {record.ru_wallclock:.0f}s
ru_utime     {record.ru_utime:.3f}s
ru_stime     {record.ru_stime:.3f}s
ru_maxrss    {_size(int(record.ru_maxrss))}
ru_ixrss     {_size(int(record.ru_ixrss))}
ru_ismrss    {_size(int(record.ru_ismrss))}
ru_idrss     {_size(int(record.ru_idrss))}
ru_isrss     {_size(int(record.ru_isrss))}
ru_minflt    {int(record.ru_minflt):<20}
ru_majflt    {int(record.ru_majflt):<20}
ru_nswap     {int(record.ru_nswap):<20}
ru_inblock   {int(record.ru_inblock):<20}
ru_oublock   {int(record.ru_oublock):<20}
ru_msgsnd    {int(record.ru_msgsnd):<20}
ru_msgrcv    {int(record.ru_msgrcv):<20}
ru_nsignals  {int(record.ru_nsignals):<20}
ru_nvcsw     {int(record.ru_nvcsw):<20}
ru_nivcsw    {int(record.ru_nivcsw):<20}
cpu          {record.cpu:.3f}s
mem          {_size(record.mem * _GIB)}s
io           {_size(record.io * _GIB)}
iow          {record.iow:.3f}s
maxvmem      {_size(record.maxvmem)}
arid         {_if_defined(record.arid)}
ar_sub_time  {_date(record.ar_sub_time) if record.ar_sub_time else "undefined"}
category     {printable(record.category)}"""


def signed(number: int) -> int:
    """qacct prints its unsigned 32-bit numbers as signed ones."""
    return (number + 2**31) % 2**32 - 2**31


def padded(text: str, width: int) -> str:
    """qacct measures in bytes."""
    return text + " " * (width - len(text.encode()))


@functools.lru_cache(maxsize=4096)
def _text(value: str) -> str:
    return padded(printable(value), _VALUE_WIDTH)


def _if_defined(number: int) -> str:
    return f"{signed(number):<20}" if number else "undefined"


def _date(seconds: int) -> str:
    return time.ctime(seconds % 2**32)


def _failure(code: int) -> str:
    return f"{code:<3} : {_FAILURES.get(code, 'invalid execution state')}" if code else "0    "


def _exit_status(status: int) -> str:
    shown = f"{signed(status):<20}"
    if status % 2**32 < 128:
        return shown
    number = signed(status - 128)
    name = signal.strsignal(number) if 0 < number < signal.NSIG else None
    return f"{shown} ({name or f'Unknown signal {number}'})"


def _size(amount: float) -> str:
    for factor, unit in _UNITS:
        if abs(amount) >= factor:
            return f"{amount / factor:.3f}{unit}"
    return f"{amount:.3f}B"
