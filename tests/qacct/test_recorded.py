"""Outputs that Grid Engine's own qacct gave."""

import json
import subprocess

from tests.support import shared

# Job 39 has a colon in its category, which the real qacct takes for the end of the field.
COLON, NO_COLON = "lx-amd64|a:b", "lx-amd64|a;b"
SHIFTED_BY_THE_COLON = {11, 12, 13, 52, 59, 73, 75, 104}
# An empty field, and times in milliseconds. test_files.py has the right values.
MISREAD = {136, 137, 138, 156}
# Its input was not kept.
WITHOUT_INPUT = {126}


def cases():
    index = json.loads(shared("data/gridengine-run/qacct/index.json").read_text())
    assert len(index) == 178
    return dict(enumerate(index))


def test_every_recorded_case_that_qacct_read_rightly_gives_the_same_output(qacct, monkeypatch):
    monkeypatch.chdir(shared("data/gridengine-run"))
    different = set()
    for number, case in cases().items():
        result = qacct(*case["args"])
        expected = shared(f"data/gridengine-run/qacct/{case['file']}").read_text(encoding="utf-8")
        if (result.status, result.stdout) != (case["exit"], expected):
            different.add(number)
        elif "usage" not in case["stderr"] and "qmaster" not in case["stderr"]:
            assert result.stderr == case["stderr"], case["file"]
    assert different == SHIFTED_BY_THE_COLON | MISREAD | WITHOUT_INPUT


def test_a_colon_in_the_category_gives_what_qacct_gives_without_it(qacct, real_qacct, tmp_path):
    source = shared("data/gridengine-run/accounting")
    mended = tmp_path / "accounting"
    mended.write_text(source.read_text().replace(COLON, NO_COLON))
    for number in SHIFTED_BY_THE_COLON:
        flags = cases()[number]["args"][2:]
        expected = subprocess.check_output([real_qacct, "-f", mended, *flags], text=True)
        assert qacct("-f", source, *flags).stdout == expected.replace(NO_COLON, COLON), flags
