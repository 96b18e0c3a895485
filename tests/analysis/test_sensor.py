import pickle

import numpy as np
import pytest

from tests.analysis.build import intervals, run, samples, source, steady, together
from tests.analysis.simulation import CONDITIONS, HARSH, WINDOWS_S, Simulation
from wattline.analysis.energy.sensor import Correction, NoCorrection, correct, too_short
from wattline.analysis.kinds import KINDS


def corrected(made, *limits):
    return correct(made.timeline).by_kind(made.timeline, *limits)


@pytest.fixture(scope="module")
def lagging():
    return Simulation(1.0, 0.1, noise_w=5.0, drift=0.2)


# Every other pair, so that each window meets three conditions, and each condition three windows.
@pytest.mark.parametrize(
    ("window_s", "condition"),
    [(w, c) for at, w in enumerate(WINDOWS_S) for c in list(CONDITIONS)[at % 2 :: 2]],
)
def test_each_kind_is_within_three_percent(window_s, condition):
    made = Simulation(window_s, 0.05, seed=7, **CONDITIONS[condition])
    assert made.errors(corrected(made)).max() < 0.03


@pytest.mark.parametrize("condition", HARSH)
@pytest.mark.parametrize("window_s", [0.0, 1.0])
def test_a_kind_that_is_hard_to_see_says_so_in_its_uncertainty(window_s, condition):
    made = Simulation(window_s, seed=7, **HARSH[condition])
    kinds = corrected(made)
    errors = made.errors(kinds)
    assert errors[:2].max() < 0.03
    assert errors[2] * made.truth_j()[2] < kinds["other"].uncertainty_j


@pytest.mark.parametrize(("window_s", "delay_s"), [(1.0, 0.1), (0.5, 0.0), (0.25, 0.33)])
def test_the_lag_is_found(window_s, delay_s):
    correction = correct(Simulation(window_s, delay_s, noise_w=5.0).timeline)
    assert correction.window_s == pytest.approx(window_s, abs=0.02)
    assert correction.delay_s == pytest.approx(delay_s, abs=0.02)
    assert correction.lag.fit > 0.95


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_sensor_with_no_lag_is_not_made_worse(condition):
    made = Simulation(0.0, **CONDITIONS[condition])
    assert (made.errors(corrected(made)) <= made.errors(made.timeline.by_kind()) + 0.002).all()


def test_a_sensor_with_no_lag_is_found_to_have_none():
    correction = correct(Simulation(0.0, noise_w=5.0).timeline)
    assert (correction.window_s, correction.delay_s) == (0, 0)


def test_train_and_eval_alone():
    made = Simulation(seconds=(2.3, 0.9, 0.0), noise_w=5.0)
    kinds = corrected(made)
    assert kinds["train"].power_w == pytest.approx(280, rel=0.01)
    assert kinds["eval"].power_w == pytest.approx(410, rel=0.01)
    assert kinds["other"].energy_j == pytest.approx(0, abs=1)
    assert kinds["other"].power_w is None


@pytest.mark.parametrize("seconds", [(2, 1), (1.5, 0.5), (1, 1), (5, 2), (0.53, 0.9)])
@pytest.mark.parametrize("window_s", [0.1, 1.0])
def test_a_strictly_regular_schedule_is_not_mistaken_for_another_lag(window_s, seconds):
    made = Simulation(window_s, 0.1, (*seconds, 0), jitter=0, noise_w=3.0)
    assert made.errors(corrected(made), kinds=2).max() < 0.03


def test_a_few_blocks_stand_for_thousands():
    made = Simulation(seconds=(0.9, 0.6, 1.1), cycles=1500, noise_w=5.0)
    assert made.errors(corrected(made)).max() < 0.03


@pytest.mark.parametrize("limits", [(), (31.3, 90.2), (-50, 20), (250, 9999)])
def test_a_range_adds_up_to_what_was_measured_in_it(lagging, limits):
    kinds, read = corrected(lagging, *limits), lagging.timeline.by_kind(*limits)
    total_j = sum(read[kind].energy_j for kind in KINDS)
    assert sum(kinds[kind].energy_j for kind in KINDS) == pytest.approx(total_j)
    assert lagging.errors(kinds, *limits)[:2].max() < 0.05


@pytest.mark.parametrize("limits", [(50, 52), (5000, 6000), (9, 9)])
def test_a_short_or_empty_range_is_not_corrected(lagging, limits):
    assert corrected(lagging, *limits) == {}


def test_no_power_is_negative():
    made = Simulation(seconds=(2.3, 0.9, 0.1), power_w=(280, 410, 0), noise_w=10.0)
    correction = correct(made.timeline)
    assert min(correction.lag.power_w) >= 0
    assert min(kind.energy_j for kind in correction.by_kind(made.timeline).values()) >= 0


def test_nothing_is_moved_inside_a_hole(lagging):
    marks, read = lagging.tables
    frame = read.samples[~read.samples.time_s.between(80, 200)]
    timeline = run(marks, samples(frame.time_s, power_w=frame.power_w.to_numpy()))
    kinds = correct(timeline).by_kind(timeline)
    truth_j = lagging.truth_j() - lagging.truth_j(80, 200)
    assert [kinds[kind].energy_j for kind in KINDS] == pytest.approx(truth_j, rel=0.03)


def test_a_correction_is_small_and_pickles(lagging):
    correction = correct(lagging.timeline)
    assert pickle.loads(pickle.dumps(correction)) == correction
    assert len(pickle.dumps(correction)) < 1000


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"inferred": True}, "inferred"),
        ({"power_w": (300, 300, 300), "noise_w": 10.0}, "explain only"),
        ({"power_w": (300, 300, 300)}, "do not change"),
        ({"seconds": (0.05, 0.05, 0), "cycles": 900, "jitter": 0, "noise_w": 3.0}, "explain only"),
        ({"seconds": (0.4, 0.3, 0), "cycles": 200, "jitter": 0, "noise_w": 1.0}, "separate"),
        ({"seconds": (0.54, 0.1, 0), "cycles": 300, "jitter": 0}, "separate"),
        ({"seconds": (3, 2, 2), "cycles": 1, "interval_s": 1.0}, "too few readings"),
        ({"interval_s": 10.0, "cycles": 200}, "every 10.0 s"),
        ({"seconds": (9, 5, 5), "cycles": 20, "delay_s": 1.6}, "further from the phases"),
    ],
)
def test_a_refusal_says_why(options, reason):
    refusal = correct(Simulation(**options).timeline)
    assert isinstance(refusal, NoCorrection)
    assert reason in refusal.reason


def test_both_power_and_tied_phases_are_needed(lagging):
    marks, read = lagging.tables
    assert "no timed power" in correct(run(marks)).reason
    assert "no timed power" in correct(together()).reason
    assert "no train or eval" in correct(run(read)).reason
    apart = source(marks, name="marks", clock="relative"), source(read, name="power")
    assert "Nothing ties" in correct(together(*apart)).reason
    assert isinstance(correct(together(*apart, one_run=True)), Correction)


def test_phases_shorter_than_the_window_are_flagged(lagging):
    assert too_short(lagging.timeline, correct(lagging.timeline)) == {"eval"}
    quick = Simulation(0.1).timeline
    assert too_short(quick, correct(quick)) == set()


def test_without_a_fit_the_usual_window_or_the_interval_is_assumed():
    marks = intervals([("train_step", 1, 1.2), ("eval", 10, 15), ("save", 20, 60)])
    assert too_short(run(marks, steady(100)), NoCorrection("")) == {"train_step"}
    rare = samples(np.arange(0, 100, 10.0), power_w=100.0)
    assert too_short(run(marks, rare), NoCorrection("")) == {"train_step", "eval"}
    assert too_short(run(marks), NoCorrection("")) == set()
