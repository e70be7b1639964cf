import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios

import psutil
import pytest

from streamperf.client.publish.spool import Spool
from streamperf.local.supervisor import command_line
from tests.client.topics import published
from tests.support import child_environment, streamperf, wait_for

MB = 2**20
EXEC = ("exec", "--quiet", "--job", "j")


def reported(settings):
    """The checkout and the deliver. A loaded machine may have made `exec` give up and spool them."""
    if Spool(settings).segments():
        streamperf("flush", settings=settings, check=True)
    events = {event["type"]: event for event in published(settings)}
    return events["work.checkout"], events["work.deliver"]


def test_streams_arguments_and_exit_status_pass_through(cluster):
    script = 'cat; printf "%s|" "$@" >&2; exit 42'
    data = bytes(range(256)) * 1000
    result = streamperf(
        *EXEC, "sh", "-c", script, "sh", "--job", "a b", "--", "", settings=cluster, input=data, text=False
    )
    assert (result.returncode, result.stdout, result.stderr) == (42, data, b"--job|a b|--||")
    checkout, deliver = reported(cluster)
    assert (deliver["exit_status"], deliver["attempt"]) == (42, checkout["attempt"])


def test_the_command_finds_the_environment_signals_and_descriptors_it_would_have_had(down, tmp_path):
    probe = ["sh", "-c", "env; ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    environment = {
        name: value for name, value in child_environment(down).items() if not name.startswith(("LC_", "LANG"))
    }
    with (tmp_path / "extra").open("w") as extra:
        direct, wrapped = (
            subprocess.run(
                ["nohup", *prefix, *probe],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                pass_fds=[extra.fileno()],
                check=True,
            ).stdout
            for prefix in ([], command_line(*EXEC))
        )
    assert wrapped == direct


def test_the_whole_tree_and_the_named_files_are_measured(cluster, tmp_path):
    (tmp_path / "in").write_bytes(b"x" * 1234)
    (tmp_path / "worker.py").write_text(
        "import os, sys, time\n"
        f"block = b'x' * {100 * MB}\n"
        f"open(sys.argv[1], 'wb').write(block[:{10 * MB}])\n"
        "while time.process_time() < 0.4 or not (os.path.exists('a') and os.path.exists('b')): pass\n"
        "time.sleep(2)\n"
    )
    # The first worker is orphaned, and the pipe makes the shell wait for both.
    script = f"{{ ({sys.executable} worker.py a &); {sys.executable} worker.py b; }} | cat"
    files = ("--input", "in", "--output", "a", "--output", "none")
    streamperf(*EXEC, *files, "sh", "-c", script, settings=cluster, cwd=tmp_path, check=True)
    _, deliver = reported(cluster)
    usage = deliver["usage"]
    assert (deliver["size_infile"], deliver["size_outfile"]) == ([1234], [10 * MB, 0])
    assert 20 * MB <= usage["write_bytes"] < 21 * MB
    assert usage["ru_utime"] + usage["ru_stime"] > 0.78
    assert 200 * MB < deliver["max_mem_usage"] < 280 * MB
    assert 100 * 1024 < usage["ru_maxrss"] < 140 * 1024
    assert 20 * MB < usage["io"] * 2**30 < 30 * MB
    assert usage["maxvmem"] >= deliver["max_mem_usage"] and usage["mem"] > 0
    assert deliver["wallclock"] > 2


def test_a_small_command_is_not_charged_the_wrappers_memory(cluster):
    streamperf(*EXEC, "sleep", "1", settings=cluster, check=True)
    assert 0 < reported(cluster)[1]["max_mem_usage"] < 10 * MB


def test_the_scheduler_fills_in_what_the_options_leave_out(cluster):
    slurm = {
        "SLURM_JOB_ID": "51",
        "SLURM_ARRAY_JOB_ID": "50",
        "SLURM_ARRAY_TASK_ID": "7",
        "SLURM_CPUS_ON_NODE": "4",
        "SLURM_JOB_PARTITION": "gpu",
        "SLURM_JOB_ACCOUNT": "lab",
    }
    attrs = ("--attr", "account=007", "--attr", "priority=-3", "--attr", "x_a=b=c")
    streamperf("exec", *attrs, "--", "true", settings=cluster, env=slurm, check=True)
    checkout, _ = reported(cluster)
    assert (checkout["job"], checkout["rank"], checkout["cores"]) == ("50", 7, 4)
    expected = {"queue": "gpu", "account": "007", "priority": -3, "x_a": "b=c", "name": "true"}
    assert checkout["attrs"].items() >= expected.items() and checkout["attrs"]["owner"]


def test_signals_reach_the_command_and_its_death_is_mirrored(cluster, spawn):
    script = "trap 'echo usr1' USR1; echo ready; while :; do sleep 0.05; done"
    process = spawn(*EXEC, "sh", "-c", script, settings=cluster, stdout=subprocess.PIPE)
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "usr1\n"
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    _, deliver = reported(cluster)
    assert (deliver["exit_status"], deliver["status"]) == (143, "canceled")


def test_ctrl_c_at_a_terminal_reaches_the_command_once(down):
    script = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True)\n"
        "print(signal.sigwaitinfo([2]).si_pid, signal.sigtimedwait([2], 0.5))"
    )
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        command_line(*EXEC, sys.executable, "-c", script),
        env=child_environment(down),
        stdin=terminal,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        process.stdout.readline()
        os.write(keyboard, b"\x03")
        assert (process.stdout.read(), process.wait(60)) == (b"0 None\n", 0)
    os.close(keyboard)
    os.close(terminal)


def test_the_command_dies_with_a_killed_exec(down, spawn):
    process = spawn(*EXEC, "sh", "-c", "echo $$; exec sleep 300", settings=down, stdout=subprocess.PIPE)
    command = psutil.Process(int(process.stdout.readline()))
    process.kill()

    def dead():
        try:
            return command.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(dead)


@pytest.mark.parametrize(("mode", "status"), [(None, 127), (0o644, 126), (0o755, 5)])
def test_what_cannot_be_executed_ends_as_in_a_shell(cluster, tmp_path, mode, status):
    if mode:
        (tmp_path / "tool").write_text("exit 5\n")
        (tmp_path / "tool").chmod(mode)
    result = streamperf(*EXEC, "./tool", settings=cluster, cwd=tmp_path)
    assert result.returncode == reported(cluster)[1]["exit_status"] == status
    assert ("cannot run ./tool" in result.stderr) == (status != 5)


def test_with_a_hung_broker_the_command_runs_and_is_reported_later(cluster, hung):
    result = streamperf("exec", "--job", "j", "echo", "done", settings=hung)
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.count("\n") == 1 and "streamperf flush" in result.stderr
    assert reported(cluster)[1]["job"] == "j"


@pytest.mark.parametrize(
    ("options", "cause"),
    [((), "--job"), (("--job", ""), "job"), (("--job", "j", "--attr", "user=a"), "x_user")],
)
def test_bad_options_are_refused_before_the_command_runs(down, options, cause):
    result = streamperf(
        "exec", *options, "echo", "ran", settings=down, env={"SLURM_JOB_ID": "", "JOB_ID": ""}
    )
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr


def to_the_group(process, number):
    os.killpg(process.pid, number)


def to_each_process_as_slurm_does(process, number):
    for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
        each.send_signal(number)


@pytest.mark.parametrize("send", [to_the_group, to_each_process_as_slurm_does])
def test_a_signal_to_everyone_comes_once_and_the_next_to_exec_alone_still_comes(down, send):
    # Real-time signals queue, so a second copy cannot merge with the first. The last one here marks the end.
    number, last = signal.SIGRTMIN, signal.SIGRTMIN + 1
    script = (
        f"import signal; wanted = [{number:d}, {last}]; signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\n"
        "print('ready', flush=True)\n"
        f"while (caught := signal.sigwaitinfo(wanted)).si_signo != {last}: print(caught.si_pid, flush=True)\n"
        "print('end', flush=True); signal.sigwaitinfo(wanted[:1]); print('again')"
    )
    with subprocess.Popen(
        command_line(*EXEC, sys.executable, "-c", script),
        env=child_environment(down),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            process.stdout.readline()
            wait_for(lambda: "cat" in [child.name() for child in psutil.Process(process.pid).children()])
            send(process, number)
            process.send_signal(last)
            assert [process.stdout.readline() for _ in range(2)] == [f"{os.getpid()}\n", "end\n"]
            process.send_signal(number)
            assert process.communicate(timeout=60) == ("again\n", None)
        finally:
            process.kill()


def test_a_starved_command_has_its_wait_for_a_cpu(cluster):
    burn = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.4: pass'"
    one_cpu = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    streamperf(*EXEC, *one_cpu, "sh", "-c", f"{burn} & {burn} & {burn}; wait", settings=cluster, check=True)
    _, deliver = reported(cluster)
    assert 1.2 < deliver["usage"]["cpu_wait"] < 4 * deliver["wallclock"]
