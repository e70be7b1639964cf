import asyncio
import os
import subprocess
import sys
import threading
import time

import msgpack
import psutil
import pytest

from streamperf import InvalidEvent, Publisher
from tests.support import wait_for

MB = 2**20


@pytest.fixture
def publisher(offline):
    """Keeps its events in `.events`. Sending has tests of its own."""
    publisher = Publisher(settings=offline)
    publisher.events = []
    publisher._sender.add = lambda parcel: publisher.events.append(msgpack.unpackb(parcel[2]))
    return publisher


def delivered(publisher):
    return {event["job"]: event for event in publisher.events if event["type"] == "work.deliver"}


def cpu_of(deliver):
    return deliver["usage"]["ru_utime"] + deliver["usage"]["ru_stime"]


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def test_phases_files_cpu_and_memory_are_measured(publisher, tmp_path):
    source, result = tmp_path / "in", tmp_path / "out"
    with publisher.workunit("j", "t", 3, cores=4, attrs={"owner": "ada"}) as work:
        with work.stage_in(source, predata=[900]):
            source.write_bytes(b"x" * 100)
            time.sleep(0.05)
        with work.compute():
            burn(0.1)
            result.mkdir()
            for name in "ab":
                (result / name).write_bytes(b"x" * 20)
        with work.stage_out(result):
            result.rename(tmp_path / "stored")
        work.add_input(5)
        work.add_output(tmp_path / "missing")
        work.annotate(x_reads=12)
    checkout, deliver = publisher.events
    assert (checkout["cores"], checkout["heartbeat"], checkout["attrs"]) == (4, 30, {"owner": "ada"})
    assert (deliver["task"], deliver["rank"], deliver["attempt"]) == ("t", 3, checkout["attempt"])
    assert (deliver["size_infile"], deliver["size_predata"], deliver["size_outfile"]) == (
        [100, 5],
        [900],
        [40, 0],
    )
    assert deliver["time_data_in"] >= 0.05 and deliver["runtime"] >= 0.1
    assert deliver["wallclock"] >= deliver["time_data_in"] + deliver["runtime"] + deliver["time_data_out"]
    assert cpu_of(deliver) >= 0.09
    assert deliver["attrs"] == {"x_reads": 12} and "status" not in deliver


def test_a_workunit_does_not_inherit_the_peak_memory_of_an_earlier_one(publisher):
    with publisher.workunit("big") as work:
        with work.compute():
            block = b"x" * (200 * MB)
        del block
    with publisher.workunit("small"):
        pass
    peaks = {job: deliver["max_mem_usage"] for job, deliver in delivered(publisher).items()}
    assert peaks["big"] - peaks["small"] > 150 * MB


def test_the_cpu_of_a_subprocess_counts(publisher):
    with publisher.workunit("j"):
        subprocess.run(
            [sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"], check=True
        )
    assert cpu_of(delivered(publisher)["j"]) >= 0.29


@pytest.mark.parametrize(
    ("error", "status", "exit_status"),
    [
        (ValueError("bad \udcff name"), "failed", 1),
        (subprocess.CalledProcessError(-9, "tool"), "failed", 137),
        (SystemExit(3), "failed", 3),
        (SystemExit(0), None, 0),
        (KeyboardInterrupt(), "canceled", 130),
        (asyncio.CancelledError(), "canceled", 130),
    ],
)
def test_an_exception_is_reported_and_raised_again(publisher, error, status, exit_status):
    with pytest.raises(BaseException) as raised, publisher.workunit("j"):
        raise error
    deliver = delivered(publisher)["j"]
    assert raised.value is error
    assert (deliver.get("status"), deliver.get("exit_status", 0)) == (status, exit_status)
    assert (type(error).__name__ in deliver.get("reason", "")) == bool(status)


def test_retries_get_growing_numbers_and_start_afresh(publisher):
    work = publisher.workunit("j")
    for retry in range(50):
        with work:
            if retry < 49:
                work.fail("no luck", 2)
    delivers = [event for event in publisher.events if event["type"] == "work.deliver"]
    attempts = [event["attempt"] for event in delivers]
    assert attempts == sorted(set(attempts)) and attempts[-1] < 2**53
    assert [event.get("exit_status", 0) for event in delivers] == [2] * 49 + [0]


def test_heartbeats_run_until_the_deliver(publisher):
    with publisher.workunit("j", heartbeat=0.02) as work:
        wait_for(lambda: len(publisher.events) > 3)
    assert {(event["type"], event["attempt"]) for event in publisher.events[1:-1]} == {
        ("work.alive", work.attempt)
    }
    wait_for(lambda: "streamperf-meter" not in [thread.name for thread in threading.enumerate()])
    assert publisher.events[-1]["type"] == "work.deliver"


def test_a_bad_checkout_is_refused_before_the_work(publisher):
    with pytest.raises(InvalidEvent, match="cores"), publisher.workunit("j", cores=-1):
        pytest.fail("the block ran")


def test_a_bad_annotation_costs_neither_the_job_nor_the_deliver(publisher, caplog):
    with publisher.workunit("j") as work:
        work.annotate(slots="many")
    assert "usage" in delivered(publisher)["j"] and "attrs.slots" in caplog.text


def test_workunits_in_threads_are_charged_their_own_cpu(publisher):
    def work():
        with publisher.workunit("busy"):
            burn(0.4)

    with publisher.workunit("waiting"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    delivers = delivered(publisher)
    assert cpu_of(delivers["busy"]) > 0.35 > 0.1 > cpu_of(delivers["waiting"])
    assert [name for name in delivers["busy"]["usage"] if name.startswith("shared")] == ["shared_memory"]


def test_an_overlapped_workunit_keeps_the_cpu_of_its_helper_threads_and_is_marked(publisher):
    def brief():
        with publisher.workunit("brief"):
            pass

    with publisher.workunit("helped"):
        for thread in (threading.Thread(target=brief), threading.Thread(target=burn, args=(0.3,))):
            thread.start()
            thread.join()
    delivers = delivered(publisher)
    assert cpu_of(delivers["helped"]) > 0.28 > 0.05 > cpu_of(delivers["brief"])
    assert delivers["helped"]["usage"]["shared_cpu"]


async def test_workunits_in_one_thread_never_count_the_same_cpu_twice(publisher):
    async def work(job):
        async with publisher.workunit(job):
            await asyncio.sleep(0)
            burn(0.1)
            await asyncio.sleep(0)

    before = time.process_time()
    await asyncio.gather(*map(work, "abc"))
    assert 0.28 < sum(map(cpu_of, delivered(publisher).values())) < time.process_time() - before + 0.02
    assert all(deliver["usage"]["shared_cpu"] for deliver in delivered(publisher).values())


def hold(megabytes):
    subprocess.run(
        [sys.executable, "-c", f"import time; x = b'x' * {megabytes * MB}; time.sleep(1)"], check=True
    )


def test_each_workunit_has_the_peak_of_its_own_children(publisher):
    for job, megabytes in (("first", 300), ("second", 200), ("third", 1)):
        with publisher.workunit(job):
            hold(megabytes)
    own = psutil.Process().memory_info().rss / MB
    peaks = {job: deliver["max_mem_usage"] / MB for job, deliver in delivered(publisher).items()}
    assert 300 < peaks["first"] < own + 340
    assert 200 < peaks["second"] < own + 240
    assert peaks["third"] < own + 40


def test_a_child_from_before_the_workunit_is_not_its_own(publisher):
    script = f"x = b'x' * {300 * MB}; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as earlier:
        earlier.stdout.readline()
        with publisher.workunit("j"):
            time.sleep(0.2)
        earlier.communicate(b"\n")
    assert delivered(publisher)["j"]["max_mem_usage"] < psutil.Process().memory_info().rss + 100 * MB


def test_bytes_read_and_written_are_those_of_the_block_and_its_children(publisher, tmp_path):
    with publisher.workunit("j"):
        (tmp_path / "own").write_bytes(b"x" * 3 * MB)
        subprocess.run(["dd", f"if={tmp_path}/own", f"of={tmp_path}/copy", "bs=1M", "count=2"], check=True)
        time.sleep(0.3)
    usage = delivered(publisher)["j"]["usage"]
    assert usage["write_bytes"] == pytest.approx(5 * MB, abs=50_000)
    assert usage["read_bytes"] == pytest.approx(2 * MB, abs=50_000)
    assert not any(name.startswith("shared") for name in usage)


def test_time_without_a_cpu_is_told_from_time_asleep(publisher):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2)]
    try:
        # A child that is younger than the kernel's tick would count as the workunit's own.
        time.sleep(0.05)
        with publisher.workunit("starved"):
            burn(0.2)
    finally:
        os.sched_setaffinity(0, allowed)
        for rival in rivals:
            rival.kill()
            rival.wait()
    with publisher.workunit("asleep"):
        time.sleep(1)
    starved, asleep = delivered(publisher).values()
    assert 0.2 < starved["usage"]["cpu_wait"] < starved["wallclock"]
    assert asleep["usage"]["cpu_wait"] < asleep["wallclock"] - 0.9
