import csv
import io
import json
from statistics import mean, stdev

import pytest
from pytest import approx

from tests.analysis.build import run, series, steady
from tests.reports.comparing import changed, compared, comparison, printed
from wattline.analysis.job.status import RunStatus
from wattline.analysis.scores.settings import POWER_LIMIT, natural_order, role_of
from wattline.analysis.scores.spread import Spread
from wattline.analysis.units import format_duration
from wattline.data_loaders.tables import Fact, Tables
from wattline.reports.figures import with_spread
from wattline.reports.markup import as_latex, as_markdown
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.sweep_table import (
    as_csv,
    groups_frame,
    print_sweep,
    runs_frame,
    sweep_json,
    text_table,
)
from wattline.reports.verdict import sweep_verdict, unmarked


def timeline(power_w, scores, metric="auc", last_step=40.0, **config):
    keys = {"step": [last_step / 2, last_step], "time_s": [50.0, 100]}
    tables = [series("loss", [2.0, 1], **keys), series("samples_per_second", [50.0, 50], **keys)]
    if scores is not None:
        scores = scores if isinstance(scores, list) else [scores * 0.8, scores]
        tables.append(series(metric, scores, "eval", **keys))
    return run(steady(100, power_w), *tables, Tables(facts=[Fact("config", "args", config, 1)]))


def trial(name, power_w, scores, state="unknown", **more):
    summary = Summary(timeline(power_w, scores, **more))
    return NamedSummary(name, changed(summary, status=RunStatus(state)))


def seeds(lr, powers_w, scores):
    return [
        trial(f"lr{lr}/{seed}", power_w, score, lr=lr, seed=seed, output_dir=f"out/{lr}/{seed}")
        for seed, (power_w, score) in enumerate(zip(powers_w, scores, strict=True))
    ]


def verdict(runs):
    return unmarked(sweep_verdict(Sweep(runs)))


def test_groups_have_the_mean_and_sample_deviation_of_their_finished_runs():
    crashed = trial("crashed", 10, None, "failed", lr="1e-1", seed=9, output_dir="x")
    runs = [*seeds(0.1, [100, 110, 120], [0.7, 0.72, 0.77]), crashed, *seeds(0.2, [50], [0.6])]
    result = sweep_json(Sweep([*runs, NamedSummary("bad", None, "It is binary.")]))
    assert json.loads(json.dumps(result, allow_nan=False))["metric"] == "auc"
    first, second, bad = result["groups"]
    assert (first["config"], len(first["runs"]), first["count"]) == ({"lr": 0.1}, 4, 3)
    assert first["best"] == approx(
        {"mean": mean([0.7, 0.72, 0.77]), "sd": stdev([0.7, 0.72, 0.77])}
    )
    assert first["energy_j"] == approx({"mean": 11_000, "sd": 1_000})
    assert second["duration_s"] == {"mean": 100, "sd": None}
    assert bad["best"] == {"mean": None, "sd": None}
    assert (result["runs"][0]["throughput"], result["runs"][0]["unit_energy_j"]) == (50, 2)
    assert result["runs"][-1]["problem"] == "It is binary."
    assert result["verdict"].endswith("Left out (failed): crashed. Left out (unreadable): bad.")


@pytest.mark.parametrize(
    ("role", "keys"),
    [
        ("seed", "seed data_seed trainer.randomSeed random_state seed_everything"),
        ("bookkeeping", "output_dir logdir run_name hydra.job.num hostname start_time master_port"),
        ("setting", "lr model_name_or_path optimizer.name lora.rank log_every dropout num_gpus"),
    ],
)
def test_what_a_key_is(role, keys):
    assert {key: role_of(key) for key in keys.split()} == dict.fromkeys(keys.split(), role)


def test_a_path_is_a_setting_only_if_it_sets_runs_apart():
    def sizes(*configs):
        runs = [trial(str(n), 100, 0.7, **config) for n, config in enumerate(configs)]
        return [len(group.runs) for group in Sweep(runs).groups]

    assert sizes(*({"seed": n, "data_path": f"/job{n}/data"} for n in range(3))) == [3]
    assert sizes(*({"seed": 0, "data_path": name} for name in "abc")) == [1, 1, 1]
    assert sizes(*({"seed": n, "data_path": d} for d in "ab" for n in range(2))) == [2, 2]
    assert sizes({}, {}) == [1, 1]


def test_power_limits_are_not_seeds_and_any_key_can_group():
    def limited(summary, limit_w):
        return changed(summary, settings=summary.settings | {POWER_LIMIT: limit_w})

    runs = [
        named._replace(summary=limited(named.summary, limit_w))
        for limit_w in (200, 300)
        for named in seeds(0.1, [limit_w] * 2, [0.7, 0.8])
    ]
    assert [group.label for group in Sweep(runs).groups] == ["200 W cap", "300 W cap"]
    by_seed = Sweep(runs, group_by=["seed"]).groups
    assert [(g.label, g.spread("best").mean) for g in by_seed] == [("seed=0", 0.7), ("seed=1", 0.8)]


def test_the_best_tradeoffs():
    points = {"a": (100, 0.6), "b": (200, 0.8), "c": (250, 0.7), "d": (400, 0.9), "e": (300, 0.9)}
    sweep = Sweep([trial(name, *point) for name, point in points.items()])
    assert [group.label for group in sweep.best_tradeoffs] == ["a", "b", "e"]
    losses = Sweep([trial(name, *point, metric="rmse") for name, point in points.items()], "rmse")
    assert [group.label for group in losses.best_tradeoffs] == ["a"]


def test_the_verdict_calls_a_close_result_a_tie():
    first = seeds(0.1, [200, 201, 202], [0.80, 0.81, 0.82])
    clear = verdict(first + seeds(0.2, [100] * 3, [0.70, 0.71, 0.72]))
    assert clear == (
        "lr=0.1 has the best mean eval AUC: 0.8100 ± 0.0100, on 5.583 ± 0.028 Wh. "
        "It leads lr=0.2 by 0.100 (95% confidence interval 0.077 to 0.123). "
        "lr=0.2 scores 0.7100 ± 0.0100 on 50% less energy."
    )
    close = verdict(first + seeds(0.2, [100] * 3, [0.795, 0.805, 0.815]))
    assert "by 0.0050 (95% confidence interval -0.0177 to 0.0277)" in close
    assert "too few seeds to tell it from lr=0.2." in close
    assert "lr=0.2 takes the least energy" in close
    alike = first + seeds(0.2, [199] * 3, [0.795, 0.805, 0.815])
    assert "a tie too; the least is 5.528 ± 0.000 Wh" in verdict(alike)
    mixed = Sweep(first + seeds(0.2, [100] * 3, [0.70, 0.71, 0.72]), group_by=["seed"])
    assert "too few runs to tell" in unmarked(sweep_verdict(mixed))
    assert "lr=0.2 has one seed, which is too few" in verdict(first + seeds(0.2, [100], [0.5]))
    assert "another seed may change" in verdict([trial("a", 100, 0.8), trial("b", 100, 0.7)])


def test_a_tied_verdict_names_its_winner_once():
    text = verdict(seeds(0.1, [100] * 3, [0.8, 0.81, 0.82]) + seeds(0.2, [200] * 2, [0.79, 0.81]))
    assert "Of these, the best takes the least energy" in text
    assert text.count("lr=0.1") == 1


def test_two_runs_within_the_energy_s_uncertainty_tie():
    def said(power_w):
        runs = [("a", timeline(188.14, 0.8)), ("b", timeline(power_w, 0.8))]
        return unmarked(comparison(runs).target_verdict())

    assert said(188.28).startswith("a and b tie")
    assert said(220).startswith("a reached eval AUC 0.8 on the least energy")


def test_percent_is_not_compared_raw_with_fractions():
    sweep = Sweep([trial("percent", 100, 57.0), trial("fraction", 100, 0.8)])
    assert [(g.label, g.spread("best").mean) for g in sweep.ranked] == [
        ("fraction", 0.8),
        ("percent", 0.57),
    ]
    result = compared([("percent", timeline(100, 57.0)), ("fraction", timeline(100, 0.8))])
    assert [(r["best"], r["target_reached"]) for r in result["runs"]] == [(0.57, True), (0.8, True)]
    at_chance = trial("diverged", 100, [0.98, 1.0], metric="acc", lr=9)
    assert (
        Sweep([at_chance, trial("fine", 100, 70.0, metric="acc", lr=1)]).ranked[0].label == "fine"
    )
    rewards = Sweep([trial(str(n), 100, n, metric="reward") for n in (0.5, 50.0)])
    assert [each.figures["best"] for each in rewards.runs] == [0.5, 50]


def test_natural_order():
    ordered = [1e-4, 2, 10, "BERT-2", "bert-11", "lr1e-3", "lr0.05", "lr0.1"]
    assert sorted(ordered[1::2] + ordered[::2], key=natural_order) == ordered


def test_users_text_stays_text_in_every_table():
    name = "=[a]_b|<i>\\x{%}\n"
    sweep = Sweep([trial(name, 100, 0.8, lr=-1), trial("b", 100, 0.7, lr="@x")])
    first, second = csv.DictReader(io.StringIO(as_csv(runs_frame(sweep))))
    assert (first["name"], first["config.lr"], second["config.lr"]) == (f"'{name}", "-1", "'@x")
    assert groups_frame(sweep, sweep.groups)["energy_j_mean"][0] == 10_000
    assert r"| =\[a\]\_b\|\<i\>\\x{%}  | -1 |" in as_markdown(text_table(sweep))
    escaped = r"={[}a]\_b\textbar{}\textless{}i\textgreater{}\textbackslash{}x\{\%\}  & -1 &"
    assert escaped in as_latex(text_table(sweep))
    assert name.strip() in printed(print_sweep, sweep)


def test_csv_keeps_whole_numbers_and_odd_names():
    runs = [trial("a", 100, 0.7, layers=2, **{"\ud800": "=1"}), trial("b\ud800", 100, 0.8, lr=0.1)]
    sweep = Sweep(runs)
    for table in (runs_frame(sweep), groups_frame(sweep, sweep.groups)):
        first, second = csv.DictReader(io.StringIO(as_csv(table)))
        assert (first["config.layers"], second["config.layers"]) == ("2", "")
        assert (first["config.?"], second["name"]) == ("'=1", "b?")


def test_csv_columns_keep_their_places_and_new_ones_follow():
    sweep = Sweep([trial("a", 100, 0.7, lr=1), trial("b", 100, 0.8, lr=2)])
    figures = ["best", "energy_j", "duration_s", "throughput", "unit_energy_j"]
    units = "metric,throughput_unit,energy_unit"
    assert as_csv(runs_frame(sweep)).startswith(
        f"name,status,{','.join(figures)},gpu_model,power_limit_w,left_out,problem,split_guessed,"
        "best_from_percent,simulated,duration_estimated,energy_partial,job_guessed,"
        f"{units},config.lr,"
    )
    spreads = ",".join(f"{it}_mean,{it}_sd,{it}_n" for it in figures)
    assert as_csv(groups_frame(sweep, sweep.groups)).startswith(
        f"name,runs,averaged,config.lr,{spreads},{units},"
        "simulated,split_guessed,duration_estimated,job_guessed,"
    )


def test_no_runs_make_a_table_with_no_rows():
    assert runs_frame(Sweep([])).empty


@pytest.mark.parametrize(
    ("mean_s", "sd_s", "text"),
    [
        (0.5, 0.02, "500 ± 20 ms"),
        (600, 30, "10 min ± 30.0 s"),
        (2_592_000, 864_000, "30.0 days ± 10.0 days"),
    ],
)
def test_a_duration_s_deviation_is_right_in_every_unit(mean_s, sd_s, text):
    assert with_spread(Spread(mean_s, sd_s, 3), format_duration) == text
