import json

import numpy as np
import pytest

from tests.analysis.build import intervals, run, series, steady
from tests.reports.comparing import compared, comparison, printed
from wattline.analysis.scores.ranking import pick_metric
from wattline.data_loaders.tables import Fact, Tables
from wattline.reports.compare import config_differences, print_comparison


def trial(power_w, aucs, **config):
    keys = {"step": [10.0, 20, 30, 40], "time_s": [25.0, 50, 75, 100]}
    return run(
        steady(100, power_w, memory_mib=10 * power_w),
        intervals([("train", 0, 80), ("eval", 80, 100)]),
        series("loss", [4.0, 3, 2, 1], **keys),
        series("auc", [0.99] * 4, **keys),
        series("auc", aucs, "eval", **keys),
        Tables(facts=[Fact("config", "args", config, 1)]),
    )


RUNS = [
    ("slow", trial(100.0, [0.5, 0.6, 0.7, 0.8], lr=0.1, seed=1)),
    ("[bold]fast", trial(150.0, [0.6, 0.8, 0.9, 0.85], lr=0.2, seed=1, amp=True)),
]


def test_figures_against_the_baseline():
    result = json.loads(json.dumps(compared(RUNS), allow_nan=False))
    assert (result["metric"], result["split"], result["target"]) == ("auc", "eval", 0.8)
    assert result["metrics"] == ["auc", "loss"]
    fast = result["runs"][1]
    assert (fast["energy_j"], fast["eval_energy_j"], fast["peak_memory_mib"]) == (15e3, 3e3, 1500)
    assert (fast["target_step"], fast["target_seconds"], fast["target_energy_j"]) == (20, 50, 7500)
    assert fast["eval_corrected_energy_j"] is None
    changes = {key: fast["change"][key] for key in ("energy_j", "target_energy_j", "best")}
    assert changes == pytest.approx({"energy_j": 0.5, "target_energy_j": -0.25, "best": 0.1})
    assert result["config"] == [
        {"key": "lr", "values": [0.1, 0.2]},
        {"key": "amp", "values": [None, True]},
    ]


def test_a_chosen_baseline_metric_and_target():
    slow, fast = compared(RUNS, 1, "AUC", 0.88)["runs"]
    assert (slow["target_reached"], fast["target_reached"]) == (False, True)
    assert slow["change"]["energy_j"] == pytest.approx(-1 / 3)
    assert compared(RUNS, metric="loss")["target"] == 1


def test_a_run_is_not_judged_on_another_split_or_on_what_it_lacks():
    bare = (
        "bare",
        run(series("auc", [0.99, 0.999]), series("auc", [np.nan], "eval"), clock="none"),
    )
    result = compared([*RUNS, bare], baseline=2)
    assert result["target"] == 0.8
    assert {result["runs"][2][key] for key in ("best", "energy_j", "duration_s")} == {None}
    assert set(result["runs"][0]["change"].values()) == {None}
    assert [entry["key"] for entry in result["config"]] == ["lr", "amp"]


def test_runs_with_no_metric():
    result = compared([("a", run(steady(10))), ("b", run(steady(20)))])
    assert (result["metric"], result["target"]) == (None, None)
    assert result["runs"][1]["change"]["energy_j"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([RUNS[:1]], "two runs or more"),
        ([RUNS, 2], "baseline"),
        ([RUNS, 0, "bleu"], "Choose from auc, loss"),
        ([RUNS, 0, "auc", np.nan], "target"),
    ],
)
def test_a_bad_request_gets_a_sentence(arguments, message):
    with pytest.raises(ValueError, match=message):
        compared(*arguments)


def test_config_differences():
    configs = [{"a": 1, "b": float("nan"), "c": None, "d": [1]}, {"a": 2, "b": np.nan, "d": [1]}]
    assert config_differences(configs) == ["a", "c"]
    assert config_differences(configs[:1]) == config_differences([]) == []


def test_eval_stands_for_a_row():
    timeline = RUNS[0][1]
    assert pick_metric(timeline, "auc").id.split == "eval"
    assert pick_metric(timeline, "loss").id.split == "train"
    assert pick_metric(timeline, "bleu") is None


def test_the_printed_table():
    text = printed(print_comparison, comparison(RUNS, target=0.88))
    for expected in ("slow (baseline)", "[bold]fast", "4.167 Wh (+50%)", "not reached", "amp"):
        assert expected in text
    assert "corrected" not in text


def test_an_energy_that_was_only_partly_read_is_no_saving():
    keys = {"step": [10.0, 20], "time_s": [0.0, 100]}
    runs = [(f"{s} s", run(steady(s), series("loss", [2.0, 1], **keys))) for s in (100, 40)]
    result = compared(runs)
    assert result["runs"][1]["change"]["energy_j"] is None
    assert "≥ 1.111 Wh" in printed(print_comparison, comparison(runs))


def test_a_comparison_has_the_units_of_a_sweep_s_table():
    text = printed(print_comparison, comparison(RUNS))
    assert "on the least energy: 2.083 Wh" in text
    assert "J" not in text
