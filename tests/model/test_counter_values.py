from streamperf.model.counters import LABELS, advance_window, counter_values


def test_every_counter_has_a_label_and_27_are_hpc_packs():
    values = counter_values({}, ["p"], ["q"])
    values["pools"], values["queues"] = values["pools"]["p"], values["queues"]["q"]
    assert {group: set(keys) for group, keys in values.items()} == {g: set(k) for g, k in LABELS.items()}
    assert sum(len(keys) for group, keys in LABELS.items() if group not in ("work", "gpus", "queues")) == 27


def test_totals_leave_out_the_separate_axes_and_idle_is_never_negative():
    values = counter_values(
        {"nodes.online": 2, "nodes.unreachable": 1, "cores.online": 4, "cores.busy": 9}, []
    )
    assert (values["nodes"]["total"], values["cores"]["total"], values["cores"]["idle"]) == (2, 4, 0)


def test_guarantees_are_rounded_down_and_0_without_a_weight():
    pools = counter_values({"cores.online": 10, "weight:a": 1, "weight:b": 2}, "abc")["pools"]
    assert [pool["guarantee"] for pool in pools.values()] == [3, 6, 0]


def test_a_long_window_weighs_each_step_by_the_time_left_in_it():
    levels = {"jobs.queued": 1}
    window = advance_window(levels, 0, 300, [(60, "jobs.queued", 1, 29, 250_000, 1)], ["p"])
    assert (window.mean["jobs"]["queued"], window.entered["jobs"]["queued"]) == (509.25 / 300, 1)
    assert (levels, window.mean["pools"]) == ({"jobs.queued": 2}, {"p": {"allocation": 0}})
