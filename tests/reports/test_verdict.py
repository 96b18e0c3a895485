"""Which runs a verdict leaves out, and how sure it says that it is."""

import io

import numpy as np
import pytest
from pytest import approx

from tests.analysis.build import run, series, steady
from tests.reports.comparing import changed, comparison
from wattline import read
from wattline.analysis.job.status import RunStatus
from wattline.analysis.scores.spread import Spread
from wattline.data_loaders.tables import Fact, Tables
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.sweep_table import groups_frame, print_sweep, sweep_json
from wattline.reports.terminal import Terminal
from wattline.reports.verdict import unmarked

RISING = list(np.linspace(0.5, 0.8, 10))


def timeline(aucs, losses=None, **config):
    keys = {"step": np.arange(1.0, len(aucs) + 1), "time_s": np.arange(1.0, len(aucs) + 1) * 10}
    tables = [series("loss", losses or [1.0] * len(aucs), **keys)]
    tables.append(series("auc", aucs, "eval", **keys))
    facts = Tables(facts=[Fact("config", "args", config, 1)])
    return run(steady(10 * len(aucs), 100.0), *tables, facts)


def seeds(*curves, lr=0.1):
    summaries = (Summary(timeline(it, seed=n, lr=lr)) for n, it in enumerate(curves))
    return [NamedSummary(f"lr{lr}-{n}", summary) for n, summary in enumerate(summaries)]


def said(runs):
    return sweep_json(Sweep(runs))["verdict"]


@pytest.mark.parametrize(
    ("curves", "left_out"),
    [
        ([RISING, RISING, RISING[:5]], [2]),
        ([RISING, RISING, RISING[:8]], [2]),
        ([RISING, RISING[:5]], [1]),
        ([RISING, RISING[:4], RISING[:5]], [1, 2]),
        ([RISING, RISING[:9], RISING[:8]], []),
        ([RISING, RISING, [0.5, 0.6, 0.7, 0.69]], [2]),
        ([RISING, RISING, [0.5, 0.7, 0.6, 0.6, 0.6]], []),
        ([[*RISING, 0.7], [0.5, 0.7, 0.6], [0.5, 0.6, 0.7, 0.6]], []),
        ([[0.5, 0.7] + [0.6] * 8] * 2 + [[0.5, 0.7, 0.6, 0.6, 0.6]], [2]),
    ],
    ids=[
        "half",
        "four fifths of an agreed length",
        "one of two",
        "two of three",
        "a budget of time",
        "one worse evaluation",
        "a patience of 3",
        "a patience of 1",
        "siblings that went on for longer after their best",
    ],
)
def test_a_seed_that_stops_short_is_left_out_unless_it_stopped_early(curves, left_out):
    assert [n for n, it in enumerate(Sweep(seeds(*curves)).runs) if it.left_out] == left_out


def test_a_short_seed_is_named_and_the_user_can_overrule_either_way():
    first, second, short = seeds(RISING, RISING, RISING[:4])
    assert "0.8000 ± 0.0000" in said([first, second, short])
    assert said([first, second, short]).endswith("Left out (stopped short): lr0.1-2.")
    text = said([first._replace(counts=False), second, short._replace(counts=True)])
    assert "0.7000 ± 0.1414" in text
    assert text.endswith("Left out by choice: lr0.1-0. Counted by choice: lr0.1-2.")
    finished = short._replace(summary=changed(short.summary, status=RunStatus("finished")))
    assert "Left out" not in said([first, second, finished])


@pytest.mark.parametrize(
    ("ending", "state"),
    [
        ("Early stopping at epoch 3", "finished"),
        ("Epoch 3: early stopping", "finished"),
        ("No improvement, stopping early.", "finished"),
        ("Early stopping triggered\nepoch 4 train_loss=0.1", "finished"),
        ("_target_: lightning.callbacks.EarlyStopping", "unknown"),
        ("early_stopping.patience: 5", "unknown"),
        ("Training with early stopping.", "unknown"),
        ("EarlyStopping counter: 1 out of 7", "unknown"),
        ("[early_stop] No improvement for 1/5 epochs.", "unknown"),
    ],
)
def test_a_log_that_stops_early_has_finished(tmp_path, ending, state):
    lines = [f"epoch {n} train_loss={1 / n:.2f}" for n in (1, 2, 3)]
    (path := tmp_path / "train.log").write_text("\n".join([*lines, ending, ""]))
    assert read(path).report["status"]["state"] == state


@pytest.mark.parametrize(
    ("losses", "why"),
    [([1, np.nan, np.nan], "NaN loss"), ([1, 2, np.inf], "NaN loss"), ([1, np.nan, 0.5], None)],
)
def test_a_run_whose_loss_stays_nan_is_left_out(losses, why):
    assert Sweep([NamedSummary("a", Summary(timeline(RISING[:3], losses)))]).runs[0].left_out == why


def test_renaming_changes_no_group_and_no_mean():
    runs = seeds(RISING, RISING[1:]) + seeds(RISING, RISING, lr=0.2)
    renamed = [it._replace(name=f"final {9 - n}") for n, it in enumerate(runs)]
    before, after = (groups_frame(it, it.groups) for it in map(Sweep, (runs, renamed)))
    assert len(before) == 2 and before.equals(after)


# The intervals are those of SciPy's ttest_ind(one, other, equal_var=False).
@pytest.mark.parametrize(
    ("one", "other", "interval"),
    [
        ([0.80, 0.81, 0.82], [0.70, 0.71, 0.72], (0.0773304, 0.12267)),
        ([1.0, 3.0], [0.0, 0.1, 0.2, 0.1], (-10.7173, 14.5173)),
        ([5.0, 5.0], [1.0, 2.0, 4.0], (-1.12792, 6.46125)),
        ([2.0, 2.0], [1.0, 1.0], (1, 1)),
    ],
)
def test_welchs_interval(one, other, interval):
    first, second = (Spread(np.mean(it), np.std(it, ddof=1), len(it)) for it in (one, other))
    assert first.minus(second)[1:] == approx(interval, rel=1e-4)
    assert first.minus(Spread(1.0, None, 1)) is None


def test_each_group_s_json_has_its_difference_from_the_best():
    runs = seeds([0.5, 0.80], [0.5, 0.82]) + seeds([0.5, 0.70], [0.5, 0.72], lr=0.2)
    best, other = sweep_json(Sweep(runs))["groups"]
    assert best["minus_best_group"] == {}
    assert other["minus_best_group"]["best"] == approx(
        {"mean": -0.1, "low": -0.16085, "high": -0.03915}, abs=1e-5
    )


def test_a_noisy_group_below_a_beaten_one_does_not_tie_for_the_best():
    runs = seeds([0.5, 0.80], [0.5, 0.801]) + seeds([0.5, 0.70], [0.5, 0.701], lr=0.2)
    assert "too few" not in said(runs + seeds([0.1, 0.5], [0.1, 0.8], lr=0.3))


def test_a_target_s_verdict_says_who_never_reached_it():
    runs = [("good", timeline(RISING, lr=1)), ("poor", timeline([0.5, 0.6], lr=2))]
    text = unmarked(comparison(runs, target=0.7).target_verdict())
    assert text.endswith(" Never reached by poor.")


@pytest.mark.parametrize("width", [50, 80])
def test_a_narrow_terminal_breaks_no_figure(width):
    runs = seeds(RISING, RISING[1:]) + seeds(RISING, RISING[1:], lr="a-long-name-" * 5)
    texts = []
    for columns in (width, 300):
        print_sweep(Terminal(file=(text := io.StringIO()), width=columns), Sweep(runs))
        texts.append(text.getvalue())
    row = next(line for line in texts[1].splitlines() if line.startswith("lr=0.1  "))
    cells = [cell.strip() for cell in row.split("  ") if "±" in cell]
    assert len(cells) >= 4 and all(cell in texts[0] for cell in cells)


def test_a_name_that_is_only_a_number_is_called_a_run():
    (best,), (other,) = seeds(RISING), seeds([0.1, 0.2], lr=0.2)
    assert said([best._replace(name="8"), other]).startswith("Run 8 has the best")
