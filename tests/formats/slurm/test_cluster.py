import pytest

from streamperf.formats.slurm.cluster import read_nodes, read_weights


@pytest.mark.parametrize(
    ("states", "state", "reachable"),
    [
        ("mixed", "online", True),
        ("idle+drain", "offline", True),
        ("mixed+drain", "draining", True),
        ("idle+completing+drain", "draining", True),
        ("down+not_responding", "offline", False),
        ("allocated+not_responding", "online", False),
        ("idle+cloud+powered_down+not_responding", "online", True),
    ],
)
def test_a_nodes_state(states, state, reachable):
    assert read_nodes(f"n1|{states}|0/0/8/8|(null)\n" * 2) == {"n1": (state, 8, 0, reachable)}


@pytest.mark.parametrize("gres", ["gpu:4", "gpu:a100:4(S:0-1)", "gpu:a:1(S:0,1),gpu:1g.5gb:3,shard:64"])
def test_a_nodes_gpus(gres):
    assert read_nodes(f"g1|idle|0/8/0/8|{gres}")["g1"].gpus == 4


def test_a_node_of_the_future_is_none_yet():
    assert read_nodes("f1|future|0/0/8/8|(null)") == {}


def test_shares_are_divided_down_the_tree_of_accounts():
    tree = (
        "root||\n root|root|1\n ops||1\n  ops|eve|1\n science||3\n  science|dean|2\n  bio||1\n   bio|ana|parent\n"
        "  grouping||parent\n   physics||3\n"
    )
    assert read_weights(tree) == {"ops": 25, "science": 25, "bio": 12.5, "physics": 37.5}
