"""Finding the processes below this one, at a cost that barely grows with the machine's others."""

import os
from contextlib import suppress

import psutil


class Descendants:
    """psutil reads every process at each call, which is too dear to sample on a large node. This reads each once."""

    def __init__(self) -> None:
        self._inodes: dict[int, int] = {}
        self._ours: dict[int, psutil.Process] = {}
        self._others: set[int] = set()

    def find(self) -> list[psutil.Process]:
        # A process id that is used again has a folder with another inode.
        inodes = {int(entry.name): entry.inode() for entry in os.scandir("/proc") if entry.name.isdigit()}
        same = {pid for pid, _ in inodes.items() & self._inodes.items()}
        self._inodes, own = inodes, os.getpid()
        self._ours = {pid: process for pid, process in self._ours.items() if pid in same}
        self._others = self._others & same | {0}
        by_parent: dict[int, list[psutil.Process]] = {}
        for pid in inodes.keys() - self._others - self._ours.keys() - {own}:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                by_parent.setdefault(process.ppid(), []).append(process)
        # One whose parent has just ended is left for the next call, when it has been adopted.
        placed = [pid for pid in by_parent if pid == own or pid in self._ours or pid in self._others]
        while placed:
            parent = placed.pop()
            for child in by_parent.pop(parent, []):
                if parent in self._others:
                    self._others.add(child.pid)
                else:
                    self._ours[child.pid] = child
                placed.append(child.pid)
        return list(self._ours.values())
