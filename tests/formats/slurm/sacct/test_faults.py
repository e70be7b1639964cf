"""Dumps that are easily misread."""

from itertools import permutations

import pytest

from streamperf.formats.reading import UnreadableFile
from streamperf.formats.registry import recognise_format
from streamperf.formats.slurm import sacct
from tests.formats.books import books, clean, read
from tests.formats.slurm.sacct.dumps import DEFAULTS, dump, events
from tests.formats.slurm.sample_files import by_sreport, charged, sample

MEBIBYTE = 2**20


def attempts(name, **options):
    return books(clean(sacct, sample(name), **options)).attempts


def notes(name):
    return "\n".join(read(sacct, sample(name)).notes)


def test_cores_gpus_and_billing_by_account_equal_sreport():
    assert charged(attempts("end-sacct-wide")) == by_sreport()


def test_a_run_has_its_qos_eligible_time_gpu_type_and_raw_id():
    ran = {(one.attrs["job_number"], one.rank): one.attrs for one in attempts("end-sacct-wide")}
    assert ran[32, 0].items() >= {"qos": "high", "gpu_type": "a100", "billing": 12, "source": "alpha"}.items()
    assert ran[14, 3].items() >= {"raw_id": 27, "eligible": 1798214826, "pool": "bio"}.items()


def test_a_bar_in_a_name_before_an_empty_last_column_bills_the_right_user():
    (one,) = attempts("a1")
    assert (one.attrs["name"], one.owner, one.attrs["account"]) == ("zcat|sort", "ada", "phys")


def test_cpu_time_is_taken_from_the_sampled_usage_where_totalcpu_is_zero():
    assert attempts("c1")[0].usage["cpu"] == 2280


@pytest.mark.parametrize("hidden", ["", "TRESUsageInTot", "AveRSS"])
def test_the_memory_of_a_parallel_step_is_all_its_tasks(hidden):
    (one,) = books(clean(sacct, sample("c2").replace(hidden or "\0", "Other"))).attempts
    assert (one.max_mem_usage, one.usage["ru_maxrss"]) == (14_400 * MEBIBYTE, 1800 * 1024)


def test_the_memory_of_one_task_among_many_is_noted():
    result = read(sacct, sample("c2").replace("TRESUsageInTot", "One").replace("AveRSS", "Other"))
    assert "MaxRSS is one task's" in result.notes[-1]


@pytest.mark.parametrize("text", ["gpu:2", "gpu:tesla:2", "7696487:2", "gpu:a:1,gpu:b:1,mps:0"])
def test_allocgres_gives_gpus(text):
    (one,) = books(clean(sacct, sample("c3").replace("gpu:2", text))).attempts
    assert one.resources == {"gpu": 2}


def test_a_retry_waits_from_the_end_of_the_run_before():
    assert [one.checkout - one.queued for one in attempts("d1")] == [60, 240]


def test_a_suspension_lies_in_the_middle_of_the_run():
    (one,) = attempts("d2")
    assert (one.wallclock, one.suspended) == (1800, ((one.checkout + 900, one.deliver - 900),))


def test_a_start_before_the_submit_is_noted_and_charged_whole():
    assert "the wait is unknown" in notes("d4")
    assert [one.wallclock for one in attempts("d4")] == [600]


def test_a_user_named_nan_keeps_the_name_and_the_id_of_the_first_release():
    (one,) = attempts("e1")
    assert (one.owner, one.job) == ("nan", books(clean(sacct, sample("e1").replace("nan", ""))).jobs[0].id)


def test_two_clusters_do_not_mix_under_one_source():
    (problem,) = read(sacct, sample("e2"), source="lab").problems
    assert "east and west" in problem.reason
    assert sum(one.cores * one.wallclock for one in attempts("e2")) == 7200


@pytest.mark.parametrize(("name", "core_seconds"), [("f3", 2400), ("f5", 1200), ("g1", 2400)])
def test_an_odd_layout_loses_no_job(name, core_seconds):
    assert recognise_format(sample(name).splitlines()) == "sacct"
    assert [one.cores * one.wallclock for one in attempts(name)] == [core_seconds]


def test_the_padded_table_is_refused_by_its_name():
    assert recognise_format(sample("h1").splitlines()) == "sacct"
    with pytest.raises(UnreadableFile, match=r"padded table.*--parsable2"):
        read(sacct, sample("h1"))


def test_a_dump_with_pending_elements_says_how_they_are_ended():
    assert "streamperf collect slurm" in notes("i1")


@pytest.mark.parametrize("order", [1, -1])
def test_the_record_with_all_steps_wins_over_a_window(order):
    imports = [clean(sacct, sample(name)) for name in ("steps-window", "steps-full")][::order]
    assert books(*imports).attempts[0].usage["cpu"] == 7.946


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_windows_with_equally_many_steps_the_one_with_more_cpu_wins(order):
    windows = [
        events({}, {"JobID": f"7.{step}", "TotalCPU": cpu}) for step, cpu in enumerate(("00:02", "00:09"))
    ]
    assert books(*windows[::order]).attempts[0].usage["cpu"] == 9


@pytest.mark.parametrize("hidden", ["", "ReqTRES"])
def test_a_resize_whose_rows_share_a_start_is_charged_each_size_in_any_order(hidden):
    header, *rows = sample("resize").replace(hidden or "\0", "Other").splitlines()
    for order in permutations(rows):
        result = books(clean(sacct, "\n".join([header, *order])))
        assert [(one.cores, one.wallclock) for one in result.attempts] == [(4, 13), (3, 22)]
        assert result.statuses == {"finished": 1}


def test_the_rows_of_a_resize_may_be_in_two_dumps():
    header, before, _, after = sample("resize").splitlines()
    result = books(*(clean(sacct, f"{header}\n{row}") for row in (after, before)))
    assert sum(one.cores * one.wallclock for one in result.attempts) == 118


def test_a_dump_without_a_cluster_says_that_it_may_count_twice():
    text = dump({}, columns=[name for name in DEFAULTS if name != "Cluster"])
    assert any("--source" in note for note in read(sacct, text).notes)
    assert not any("--source" in note for note in read(sacct, text, source="hpc").notes)
