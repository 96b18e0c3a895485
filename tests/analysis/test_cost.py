import numpy as np
import pytest

from tests.analysis.build import intervals, run, series, source, steady, together
from wattline.analysis.energy.cost import Bill, Tariff, bill, reach, unit_costs
from wattline.analysis.energy.sensor import correct
from wattline.reports.summary import Summary

STEPS = np.arange(10.0, 101, 10)


def logged(name, values, split="train", **options):
    """Two steps a second."""
    return series(name, np.broadcast_to(values, 10), split, step=STEPS, time_s=STEPS / 2, **options)


def costs(timeline):
    return {cost.per: cost.energy_j for cost in unit_costs(timeline, correct(timeline))}


def test_a_bill():
    assert bill(7.2e6, Tariff(0.25, "€", 400, 1.5)) == Bill(0.75, 1200)
    assert bill(7.2e6, Tariff(0, "€")) == Bill(0, None)
    assert bill(None, Tariff(0.25, "€", 400)) == Bill(None, None)


@pytest.mark.parametrize(
    ("options", "what"),
    [
        ({"price_per_kwh": -1}, "price"),
        ({"price_per_kwh": "cheap"}, "price"),
        ({"grid_g_per_kwh": np.nan}, "CO2"),
        ({"pue": 0.5}, "PUE"),
        ({"pue": np.inf}, "PUE"),
        ({"currency": "x" * 9}, "currency"),
    ],
)
def test_a_bad_tariff_names_its_fault(options, what):
    with pytest.raises(ValueError, match=what):
        Tariff(**options)


def test_a_marked_step_costs_only_train_energy():
    marks = [("train_step", t, t + 2) for t in range(0, 30, 2)] + [("eval", 30, 50)]
    assert costs(run(steady(50), intervals(marks))) == {"step": pytest.approx(200)}


def test_logged_steps_counts_and_rates():
    timeline = run(steady(50), logged("ips", 64.0), logged("num_input_tokens_seen", STEPS * 1000))
    assert costs(timeline) == pytest.approx({"step": 50, "sample": 100 / 64, "token": 0.05})


def test_a_rate_of_one_gpu_is_scaled_to_all():
    gpus = steady(50), steady(50, gpu="1")
    assert costs(run(*gpus, logged("tokens_per_sec", 1000.0)))["token"] == pytest.approx(0.2)
    assert costs(run(*gpus, logged("tps", 1000.0)))["token"] == pytest.approx(0.1)


def test_steps_count_only_while_power_was_read():
    assert costs(run(steady(20), logged("loss", 1.0))) == {"step": pytest.approx(50)}


def test_steps_are_not_counted_across_a_restart():
    log = series("loss", np.ones(14), step=[*STEPS, 10, 20, 30, 40], time_s=np.arange(1, 15) * 5.0)
    assert costs(run(steady(70), log)) == {"step": pytest.approx(50)}


def test_nothing_is_joined_until_the_files_are_one_run():
    log = source(logged("auc", STEPS / 100), logged("ips", 64.0), clock="relative")
    apart = together(power := source(steady(50), name="power"), log)
    assert costs(apart) == {}
    assert reach(apart, apart.metrics[0], 0.5).energy_j is None
    assert reach(apart, apart.metrics[0], 0.5).seconds == 20
    assert set(costs(together(power, log, one_run=True))) == {"step", "sample"}


@pytest.mark.parametrize(
    ("name", "values", "target", "step"),
    [
        ("auc", [0.1, np.nan, 0.7, 0.2, 0.9, 0.9, 0.3, 0.3, 0.3, 0.3], 0.7, 30),
        ("auc", [0.1, np.inf, 0.7, 0.2, 0.9, 0.9, 0.3, 0.3, 0.3, 0.3], 0.8, 50),
        ("loss", 10 / STEPS, 0.26, 40),
    ],
)
def test_the_first_point_to_reach_a_target(name, values, target, step):
    timeline = run(steady(50), logged(name, values, "eval"))
    reached = reach(timeline, timeline.metrics[0], target)
    assert (reached.step, reached.seconds) == (step, step / 2)
    assert reached.energy_j == pytest.approx(50 * step)


def test_what_is_not_reached_or_not_read():
    timeline = run(steady(20), logged("auc", STEPS / 100), logged("lr", STEPS))
    auc, lr = timeline.metrics
    assert reach(timeline, auc, 1.01) is None
    assert reach(timeline, auc, np.nan) is None
    assert reach(timeline, lr, 20) is None
    assert reach(timeline, auc, 0.9).energy_j is None


def test_a_stretched_log_has_no_times():
    log = source(series("auc", STEPS / 100, step=STEPS), clock="none")
    timeline = together(source(steady(50), name="power"), log)
    reached = reach(timeline, timeline.metrics[0], 0.5)
    assert (reached.step, reached.seconds, reached.energy_j) == (50, None, None)


@pytest.mark.parametrize(
    ("name", "gpus", "energy_j", "guessed"),
    [
        ("ips", 1, 1.0, False),
        ("ips", 2, 2.0, True),
        ("ips_total", 2, 2.0, False),
        ("global_samples_per_sec", 2, 2.0, False),
        ("ips_per_gpu", 2, 1.0, False),
    ],
)
def test_a_guess_about_whose_rate_it_is_is_marked(name, gpus, energy_j, guessed):
    timeline = run(*(steady(50, gpu=str(gpu)) for gpu in range(gpus)), logged(name, 100.0))
    cost = unit_costs(timeline, correct(timeline))[-1]
    assert (cost.per, cost.energy_j, cost.guessed) == ("sample", pytest.approx(energy_j), guessed)
    assert ("guess" in cost.basis) == guessed
    assert ("sample" in Summary(timeline).guessed_units) == guessed


@pytest.mark.parametrize(
    ("gap", "rate", "per"),
    [
        (640, 0, "sample"),
        (20_000, 0, "sample"),
        (500, 100, "sample"),
        (128, 0, "step"),
        (800, 0, "step"),
    ],
)
def test_a_counter_of_samples_gives_no_energy_per_step(gap, rate, per):
    place = {"step": gap * np.arange(10.0), "time_s": STEPS / 2}
    rates = [series("ips", np.full(10, rate), **place)] if rate else []
    timeline = run(steady(50), series("loss", np.ones(10), **place), *rates)
    assert costs(timeline) == {per: pytest.approx(500 / gap)}
    assert set(Summary(timeline).rates) == {per}
