import pytest

from streamperf.formats.slurm import fields


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("cpn-[01-02]", ("cpn-01", "cpn-02")),
        ("a[9-10,12],b", ("a9", "a10", "a12", "b")),
        ("r[1-2]n[08-09]s", ("r1n08s", "r1n09s", "r2n08s", "r2n09s")),
        ("None assigned", ()),
    ],
)
def test_a_node_list_is_expanded(text, nodes):
    assert fields.node_list(text) == nodes


def test_a_huge_node_list_is_cut_short():
    assert len(fields.node_list("a[1-999999999]b[1-999999999]," * 50)) == fields.MAX_NODES


def test_indexes_may_have_a_stride():
    assert [list(indexes) for indexes in fields.job_id("9_[1-9:4,12%2]").elements] == [[1, 5, 9], [12]]


@pytest.mark.parametrize(
    ("text", "reason"),
    [("9_[1,3,5,...", "SLURM_BITSTR_LEN"), ("9_[1-999999999999]", "250,000"), ("9_[5-1]", "indexes")],
)
def test_an_array_that_cannot_be_read_says_why(text, reason):
    with pytest.raises(ValueError, match=reason):
        fields.job_id(text)
