"""What `sinfo`, `sshare` and `scontrol show config` say of a cluster. Each reader raises ValueError."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from streamperf.formats.slurm import fields
from streamperf.model.events import NodeState

NODE_FORMAT = "--Format=NodeList:|,StateComplete:|,CPUsState:|,Gres:"
SHARE_FORMAT = "--format=Account,User,RawShares"


class NodeLine(NamedTuple):
    state: NodeState
    cores: int
    gpus: int
    reachable: bool


def read_nodes(output: str) -> dict[str, NodeLine]:
    """A node is listed once for each of its partitions."""
    lines = (line.partition("|") for line in output.splitlines() if line.strip())
    return {name: node for name, _, rest in lines if (node := _node(rest))}


@lru_cache(4096)
def _node(text: str) -> NodeLine | None:
    states, cpus, generic = text.split("|")
    flags = set(states.lower().split("+"))
    if "future" in flags:
        return None
    state: NodeState = "online"
    if flags & {"down", "invalid_reg"}:
        state = "offline"
    elif flags & {"drain", "fail"}:
        state = "draining" if flags & {"allocated", "mixed", "completing"} else "offline"
    # A node that Slurm has switched off to save power is not expected to answer.
    is_silent = "not_responding" in flags and not flags & {"powered_down", "powering_up", "powering_down"}
    gpus = fields.generic(generic.strip()).get("gres/gpu", 0)
    return NodeLine(state, int(cpus.rpartition("/")[2]), int(gpus), not is_silent)


@dataclass
class _Account:
    name: str
    # None for `parent`: its members then count among its parent's.
    shares: int | None
    users: int | None = None
    children: list["_Account"] = field(default_factory=list)


def read_weights(output: str) -> dict[str, float]:
    """Each account's percentage of the cluster, less what goes to the accounts below it."""
    path: list[_Account] = []
    for line in filter(str.strip, output.splitlines()):
        indented, user, shares = line.split("|")
        name = indented.lstrip()
        depth = len(indented) - len(name)
        if not user:
            account = _Account(name, int(shares) if shares.isdigit() else None)
            if depth and path:
                path[min(depth, len(path)) - 1].children.append(account)
            path[depth:] = [account]
        elif path and (name, user) != ("root", "root"):
            holder = path[min(depth, len(path)) - 1]
            holder.users = (holder.users or 0) + (int(shares) if shares.isdigit() else 0)
    return {name: round(weight, 6) for name, weight in _divide(path[0], 100.0)} if path else {}


def _claim(account: _Account) -> int:
    return _members(account) if account.shares is None else account.shares


def _members(account: _Account) -> int:
    return (account.users or 0) + sum(map(_claim, account.children))


def _divide(account: _Account, weight: float) -> Iterator[tuple[str, float]]:
    total = _members(account) or 1
    if not account.children:
        yield account.name, weight
    elif account.users is not None:
        yield account.name, weight * account.users / total
    for child in account.children:
        yield from _divide(child, weight * _claim(child) / total)


class Config(NamedTuple):
    cluster: str
    # By the controller's clock.
    time: float | None
    has_accounting: bool
    has_private_jobs: bool


def read_config(output: str) -> Config:
    values = {
        key.strip(): value.strip() for key, _, value in (line.partition("=") for line in output.split("\n"))
    }
    if not values.get("ClusterName"):
        raise ValueError("it names no cluster")
    stamp = output.partition("\n")[0].rpartition(" ")[2]
    return Config(
        cluster=values["ClusterName"],
        time=float(stamp) if stamp.isdigit() else None,
        has_accounting="slurmdbd" in values.get("AccountingStorageType", ""),
        has_private_jobs="jobs" in values.get("PrivateData", ""),
    )
