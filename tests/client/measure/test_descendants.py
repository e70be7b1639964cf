import subprocess

import psutil

from streamperf.client.measure.descendants import Descendants


def pids(processes):
    return {process.pid for process in processes}


def test_a_family_is_found_as_it_grows_and_ends_and_no_process_is_read_twice(monkeypatch):
    descendants = Descendants()
    before = pids(descendants.find())
    script = "sh -c 'echo $$; exec cat' <&3 3<&- & wait"
    with subprocess.Popen(["sh", "-c", f"exec 3<&0; {script}"], stdin=-1, stdout=-1) as child:
        family = {child.pid, int(child.stdout.readline())}
        assert pids(descendants.find()) - before == family

        read, ppid = [], psutil.Process.ppid
        monkeypatch.setattr(psutil.Process, "ppid", lambda process: read.append(process.pid) or ppid(process))
        assert pids(descendants.find()) - before == family
        assert not {1, *family} & set(read)
    assert pids(descendants.find()) <= before
