"""What a poll of a large Grid Engine costs the collector. The commands' output is made up, and comes through a pipe."""

import os
import resource
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from streamperf.importing.collect.commands import Commands
from streamperf.importing.collect.gridengine import connect
from streamperf.importing.collect.poller import Poller

JOBS, RUNNING, NODES, CHANGES = 100_000, 50_000, 10_000, 100

ROW = """\
    <job_list state="{kind}">
      <JB_job_number>{number}</JB_job_number>
      <JAT_prio>{priority:.5f}</JAT_prio>
      <JB_name>align_{number}</JB_name>
      <JB_owner>user{owner}</JB_owner>
      <state>{state}</state>
      <{clock}>2026-01-31T12:{minute:02}:00</{clock}>
      <queue_name>{queue}</queue_name>
      <slots>4</slots>
    </job_list>
"""
DETAILS = (
    "<element><JB_job_number>{}</JB_job_number><JB_submission_time>1769860800</JB_submission_time>"
    "<JB_group>lab</JB_group><JB_project>alpha</JB_project><JB_hard_resource_list><CE_name>h_rt</CE_name>"
    f"<CE_stringval>86400</CE_stringval></JB_hard_resource_list><JB_env_list>{'x' * 3000}</JB_env_list></element>"
)
HOST_VALUES = "   <hostvalue name='mem_total'>187.5G</hostvalue>\n" * 10
QUEUES = "".join(
    f" <queue name='{queue}'>\n"
    + "".join(
        f"   <queuevalue qname='{queue}' name='{name}'>{value}</queuevalue>\n"
        for name, value in (("qtype_string", "BIP"), ("slots_used", 10), ("slots", 32), ("state_string", ""))
    )
    + " </queue>\n"
    for queue in ("short.q", "long.q")
)


class MadeUp(Commands):
    def __init__(self, folder: Path) -> None:
        super().__init__(60, lambda: None)
        self.folder, self.calls = folder, 0
        with (folder / "qhost").open("w") as file:
            file.writelines(f"<host name='n{node}'>\n{HOST_VALUES}{QUEUES}</host>\n" for node in range(NODES))
            file.write("</qhost>\n")

    def list_jobs(self, first: int) -> None:
        with (self.folder / "qstat").open("w") as file:
            file.write("<job_info>\n")
            for number in range(first, first + JOBS):
                fields = {"kind": "pending", "state": "qw", "clock": "JB_submission_time", "queue": ""}
                if number < first + RUNNING:
                    queue = f"long.q@n{number % NODES}"
                    fields = {"kind": "running", "state": "r", "clock": "JAT_start_time", "queue": queue}
                varying = {"priority": first / 1e5, "owner": number % 500, "minute": number % 60}
                file.write(ROW.format(number=number, **fields, **varying))
            file.write("</job_info>\n")

    def run(
        self, argv: Sequence[str], env: Mapping[str, str] | None = None, without: tuple[str, ...] = ()
    ) -> str:
        self.calls += 1
        if argv[0] == "qconf":
            return ""
        if "-j" in argv:
            return "".join(map(DETAILS.format, argv[-1].split(","))) + "</detailed_job_info>"
        return super().run(["cat", str(self.folder / argv[0])])


def main() -> None:
    print(f"{JOBS:,} jobs, {RUNNING:,} of them running, on {NODES:,} nodes")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SGE_ROOT=folder, SGE_CELL="default")
        Path(folder, "default/common").mkdir(parents=True)
        commands = MadeUp(Path(folder))
        poller = Poller(connect(commands, None), time.time())

        def poll(name: str) -> int:
            began, commands.calls = time.process_time(), 0
            events = sum(map(len, poller.poll()))
            assert not poller.errors, poller.errors
            if name:
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                cost = f"{time.process_time() - began:5.2f} CPU-s {peak:4.0f} MB"
                print(f"{name:34} {cost} {commands.calls:3} calls {events:8,} events")
            return events

        commands.list_jobs(1)
        poll("the first poll")
        poll("while pending jobs get details")
        while poll(""):
            pass
        poll("nothing changed")
        commands.list_jobs(1 + CHANGES)
        poll(f"{CHANGES} each came, started and left")


if __name__ == "__main__":
    main()
