import re

import numpy as np
import pytest

from tests.analysis.build import intervals, run, samples, series, source, steady, together
from tests.analysis.simulation import Simulation
from wattline.analysis.energy.sensor import correct
from wattline.analysis.findings import find
from wattline.data_loaders.tables import Fact, GpuInfo, Tables

TIMES_S = np.arange(1001.0)
STEPS = np.arange(1.0, 501)


def noise(size=1001, seed=0):
    return np.random.default_rng(seed).normal(size=size)


def gpu(index=0, power_w=300.0, **readings):
    return samples(TIMES_S, str(index), power_w=power_w + noise(seed=index), **readings)


def between(start, end, inside, outside):
    return np.where((start <= TIMES_S) & (end > TIMES_S), inside, outside)


def logged(name, values, **options):
    """A point for each step, and a step every two seconds."""
    return series(name, np.broadcast_to(values, 500), step=STEPS, time_s=2 * STEPS, **options)


def falling_loss():
    return 0.3 + 2 * np.exp(-STEPS / 80) + 0.02 * noise(500)


def scores(values, **options):
    steps = 50.0 * np.arange(1, len(values) + 1)
    return series("auc", values, "eval", **{"step": steps, "time_s": 2 * steps} | options)


def findings(*tables, **options):
    return found_in(run(*tables, **options))


def found_in(timeline):
    return {finding.id: finding for finding in find(timeline, correct(timeline))}


def event(kind, text, line):
    return Tables(facts=[Fact("event", text, {"type": kind}, line, time_s=900.0)])


def test_a_healthy_run_has_none():
    readings = {"utilization_pct": 97.0, "throttle": 0.0, "sm_clock_mhz": 1900.0}
    readings |= {"memory_mib": np.minimum(TIMES_S * 400, 9000), "temperature_c": 70.0}
    marks = [("train", t, t + 90) for t in range(0, 1000, 100)]
    marks += [("eval", t + 90, t + 100) for t in range(0, 1000, 100)]
    assert not findings(
        *(gpu(index, **readings) for index in range(4)),
        intervals(marks),
        logged("loss", falling_loss()),
        logged("ips", 900 + 20 * noise(500)),
        logged("reader_cost", 0.01),
        logged("batch_cost", 2.0),
        scores(np.linspace(0.6, 0.9, 10)),
        gpus={("", "0"): GpuInfo(memory_total_mib=24_000)},
    )


@pytest.mark.parametrize(
    "tables",
    [[], [steady(0)], [steady(1)], [series("loss", [1.0])], [intervals([("eval", 0, 0)])]],
)
@pytest.mark.parametrize("clock", ["utc", "none"])
def test_next_to_nothing_has_none(tables, clock):
    assert not findings(*tables, clock=clock)


def test_evaluations_share_uses_the_corrected_energy():
    made = Simulation()
    finding = found_in(made.timeline)["eval_share"]
    truth_j = made.truth_j()
    assert finding.title == f"Evaluation took about {truth_j[1] / truth_j.sum():.0%} of the energy"
    assert finding.text.startswith("60 evaluations")
    assert 0 < finding.start_s < finding.end_s < 200


def test_a_little_evaluation_or_nothing_else_is_no_finding():
    assert "eval_share" not in found_in(Simulation(seconds=(20, 0.9, 1.5), cycles=9).timeline)
    assert not findings(gpu(), intervals([("eval", t, t + 50) for t in range(0, 900, 200)]))


PEAKED = [0.6, 0.7, 0.8, 0.85, 0.84, 0.84, 0.83, 0.83, 0.82, 0.8]


def test_energy_after_the_best_score():
    finding = findings(steady(1000), logged("loss", 1.0), scores(PEAKED))["after_best"]
    assert finding.title == "No gain in AUC after 6:40"
    assert "step 200 (6:40), with 0.85" in finding.text
    assert "60.0 kJ, 60% of the energy" in finding.text
    assert finding.rows == ("auc",)


def test_energy_is_not_joined_to_a_log_that_nothing_ties():
    log = source(logged("loss", 1.0), scores(PEAKED), name="log", clock="relative")
    power = source(steady(1000), name="power")
    assert "energy" not in found_in(together(log, power))["after_best"].text
    assert "energy" in found_in(together(log, power, one_run=True))["after_best"].text


def test_a_late_best_or_the_batches_of_one_evaluation_are_no_finding():
    assert not findings(logged("loss", 1.0), scores([*sorted(PEAKED), 0.84]))
    assert not findings(logged("loss", 1.0), scores(PEAKED, step=np.full(10, 500.0)))
    assert not findings(scores(PEAKED))


@pytest.mark.parametrize("readings", [{}, {"utilization_pct": between(400, 500, 0, 99)}])
def test_a_stall(readings):
    finding = findings(gpu(0, between(400, 500, 60, 300), **readings))["stall"]
    assert re.search(r"(99|100) s from 6:(39|40), .* cost (5\.9|6\.0)\d kJ", finding.text)
    assert finding.start_s < 400 < 500 < finding.end_s


def test_idle_ends_light_work_and_holes_are_no_stall():
    assert not findings(gpu(0, between(200, 800, 300, 60)))
    assert not findings(gpu(0, between(400, 404, 60, 300)))
    assert not findings(gpu(0, between(400, 500, 100, 300), utilization_pct=80.0))
    assert not findings(gpu(0, between(400, 500, 100, 300)), intervals([("eval", 400, 500)]))
    assert not findings(gpu(0, between(400, 500, np.nan, 300)))
    assert not findings(samples(60 * TIMES_S, power_w=np.where(TIMES_S % 9 == 4, 60, 300)))


@pytest.mark.parametrize("known", [False, True])
def test_unused_gpus(known):
    idle, busy = ({"utilization_pct": value} if known else {} for value in (0.0, 99.0))
    found = findings(gpu(0, **busy), gpu(1, **busy), gpu(2, 50, **idle), gpu(3, 50, **idle))
    assert list(found) == ["unused_gpus"]
    assert "GPU 2 and GPU 3" in found["unused_gpus"].text
    assert "14% of the energy" in found["unused_gpus"].text


def test_a_small_or_late_or_uncounted_gpu_is_not_unused():
    assert not findings(gpu(0, utilization_pct=99.0), gpu(1, 50, utilization_pct=90.0))
    assert not findings(gpu(0), gpu(1, between(0, 700, 50, 300)))
    assert not found_in(together(source(gpu(0), gpu(1, 50)), gpus=("0",)))


@pytest.mark.parametrize(
    ("data", "step", "unit"),
    [("reader_cost", "batch_cost", 1), ("data_time", "time", 1), ("data_time", "time_ms", 1000)],
)
def test_waiting_on_data(data, step, unit):
    finding = findings(logged(data, 0.8), logged(step, 2.0 * unit))["data_wait"]
    assert "800 ms of its 2.0 s for data (40%)" in finding.text
    assert "6 min 39 s" in finding.text
    assert finding.rows == (data, step)


def test_a_slow_first_batch_is_no_wait():
    assert not findings(logged("reader_cost", [300, *[0.01] * 499]), logged("batch_cost", 2.0))


def test_memory_that_keeps_growing():
    card = {("", "0"): GpuInfo(memory_total_mib=24_000)}
    finding = findings(gpu(memory_mib=4000 + 8 * TIMES_S), gpus=card)["memory_growth"]
    assert "full in another 25 min" in finding.text


@pytest.mark.parametrize(
    "memory_mib",
    [
        4000 + 2000 * np.searchsorted([100, 350, 700], TIMES_S),
        4000 + 40 * (TIMES_S % 100),
        np.minimum(20 * TIMES_S, 9000),
        9000 + 0.1 * TIMES_S,
    ],
)
def test_memory_that_settles_or_cycles_is_no_leak(memory_mib):
    assert not findings(gpu(memory_mib=memory_mib))


def test_a_leak_is_found_in_a_gpu_log_that_outlasts_the_job():
    memory_mib = np.where((TIMES_S > 200) & (TIMES_S < 600), 4000 + 8 * TIMES_S, 3)
    finding = findings(gpu(memory_mib=memory_mib))["memory_growth"]
    assert finding.end_s == pytest.approx(600, abs=2)


def test_memory_near_a_known_limit():
    readings = gpu(memory_mib=between(600, 601, 23_500, 9000))
    finding = findings(readings, gpus={("", "0"): GpuInfo(memory_total_mib=24_000)})["memory_limit"]
    assert "(98%) at 10:00" in finding.text
    assert not findings(readings, gpus={("", "0"): GpuInfo(memory_total_mib=40_000)})
    assert not findings(readings)


@pytest.mark.parametrize(
    ("memory_mib", "is_found"),
    [
        (23_500.0, False),
        (between(5, 950, 23_500, 4), False),  # TensorFlow takes it all at once
        (between(0, 90, 9000, 23_400) + between(700, 999, 150, 0), False),  # vLLM loads, then takes
        (between(400, 500, 4, 23_500), False),  # and again after a restart
        (between(300, 2000, 23_500, 21_000), True),
        (between(600, 601, 23_900, 22_900), True),  # something outside the reservation
        (between(600, 602, 23_500, 500), True),
    ],
)
def test_memory_that_is_reserved_at_the_start_is_not_nearly_full(memory_mib, is_found):
    found = findings(gpu(memory_mib=memory_mib), gpus={("", "0"): GpuInfo(memory_total_mib=24_000)})
    assert ("memory_limit" in found) == is_found


@pytest.mark.parametrize(("bit", "cause"), [(0x20, "heat"), (0x4, "the power cap")])
def test_throttling(bit, cause):
    slowed = gpu(throttle=between(500, 900, bit, 0), sm_clock_mhz=between(500, 900, 1200, 1900))
    finding = findings(slowed)["throttling"]
    assert f"slowed by {cause} for about 6 min 40 s, 40% of the time" in finding.text
    assert "1200 of 1900 MHz" in finding.text


def test_heat_is_suspected_where_the_reasons_are_not_logged():
    readings = {"sm_clock_mhz": between(500, 900, 1200, 1900), "utilization_pct": 99.0}
    assert "probably" in findings(gpu(temperature_c=88.0, **readings))["throttling"].text
    assert not findings(gpu(temperature_c=60.0, **readings))


def test_an_idle_clock_or_a_cap_that_costs_little_is_no_throttling():
    assert not findings(
        gpu(throttle=between(0, 500, 1, 0), sm_clock_mhz=between(0, 500, 210, 1900))
    )
    assert not findings(gpu(throttle=4.0, sm_clock_mhz=between(0, 900, 1850, 1900)))


def test_one_gpu_unlike_its_peers():
    peers = [gpu(index, temperature_c=60.0) for index in range(3)]
    assert "GPU 3 drew 200 W" in findings(*peers, gpu(3, 200))["odd_gpu"].text
    assert "GPU 3 ran at 82 °C" in findings(*peers, gpu(3, temperature_c=82.0))["odd_gpu"].text


def test_two_gpus_a_spread_or_another_model_have_no_odd_one():
    assert not findings(gpu(0), gpu(1, 200))
    assert not findings(*(gpu(index, 180 + 60 * index) for index in range(4)))
    models = {("", str(index)): GpuInfo("small" if index == 3 else "big") for index in range(4)}
    assert not findings(gpu(0), gpu(1), gpu(2), gpu(3, 200), gpus=models)


def test_a_loss_that_stays_nan():
    loss = np.where(STEPS < 300, falling_loss(), np.nan)
    finding = findings(steady(1000), logged("loss", loss))["nan_loss"]
    assert "NaN at step 300 (10:00) and never recovered; the run used 40.0 kJ" in finding.text


def test_a_passing_nan_is_counted_and_one_elsewhere_is_no_finding():
    values = np.where(STEPS == 300, np.inf, falling_loss())
    assert "1 of its 500 points" in findings(logged("loss", values))["nan_loss"].text
    assert not findings(logged("loss", falling_loss()), logged("grad_norm", values))


def test_a_loss_spike():
    finding = findings(logged("loss", np.where(STEPS == 333, 4, falling_loss())))["loss_spike"]
    assert "jumped to 4 at step 333" in finding.text
    assert finding.start_s < 664 < finding.end_s


def test_one_spike_among_a_million_points():
    loss = np.where(np.arange(10**6) == 654_321, 9, 1 + 0.01 * noise(10**6))
    assert "point 654,322" in findings(series("loss", loss), clock="none")["loss_spike"].text


def test_noise_and_restarts_are_no_spike():
    assert not findings(logged("loss", np.random.default_rng(1).exponential(size=500)))
    assert not findings(logged("loss", np.exp(-STEPS / 30 + noise(500))))
    twice = series("loss", np.tile(falling_loss(), 2), step=np.tile(STEPS, 2))
    assert not findings(twice, clock="none")
    assert not findings(
        series("loss", np.tile(falling_loss(), 2), epoch=np.tile(STEPS, 2)), clock="none"
    )


def test_a_jump_across_a_pause_is_a_restart_and_no_spike():
    times_s = 2.0 * np.arange(1000)
    paused_s, twice = times_s + 300 * (times_s >= 1000), np.tile(falling_loss(), 2)
    assert not findings(series("loss", twice, time_s=paused_s))
    assert "loss_spike" in findings(series("loss", twice, time_s=times_s))
    soon_after = np.where(times_s == 1010, 9, 0.3 + 2 * np.exp(-times_s / 100))
    assert "loss_spike" in findings(series("loss", soon_after, time_s=paused_s))


def test_a_score_after_the_loss_became_nan_is_not_the_best():
    auc = scores([0.6, 0.7, 0.8, *[1.0] * 7])
    assert "after_best" in findings(logged("loss", falling_loss()), auc)
    diverged = logged("loss", np.where(STEPS < 180, falling_loss(), np.nan))
    assert list(findings(diverged, auc)) == ["nan_loss"]


SLOWING_S = np.linspace(1, 2, 500)


@pytest.mark.parametrize(
    "table",
    [
        logged("samples_per_second", 1000 / SLOWING_S),
        logged("batch_cost", SLOWING_S),
        intervals([("train_step", t, t + 0.9) for t in np.cumsum(SLOWING_S)]),
        series("loss", falling_loss(), step=STEPS, time_s=np.cumsum(SLOWING_S)),
    ],
)
def test_falling_throughput(table):
    assert findings(table)["falling_throughput"].title == "Throughput fell by 37%"


def test_a_fast_start_a_pause_or_coarse_stamps_are_no_fall():
    assert not findings(logged("ips", np.where(STEPS < 30, 2000, 1000)))
    assert not findings(logged("wait_s", 1 / SLOWING_S))
    assert not findings(series("loss", falling_loss(), step=STEPS, time_s=SLOWING_S.cumsum() / 50))
    paused_s = STEPS * 1.1 + 300 * (STEPS > 450)
    assert not findings(series("loss", falling_loss(), step=STEPS, time_s=paused_s))
    assert not findings(series("loss", falling_loss(), step=STEPS, time_s=(STEPS * 0.3).round()))


def test_a_frozen_sensor():
    power_w = between(300, 700, 212.5, 300 + noise())
    load = np.where(TIMES_S % 20 < 10, 99.0, 20.0)
    finding = findings(samples(TIMES_S, power_w=power_w, utilization_pct=load))["frozen_sensor"]
    assert "exactly 212.5 W for 6 min" in finding.text
    marks = intervals([(("train", "eval")[t // 50 % 2], t, t + 50) for t in range(0, 1000, 50)])
    assert "frozen_sensor" in findings(samples(TIMES_S, power_w=power_w), marks)


def test_steady_power_under_a_steady_load_is_not_frozen():
    assert not findings(steady(1000, 250.0, utilization_pct=100.0))
    assert not findings(steady(1000, 25.0))


def test_running_out_of_memory_comes_first():
    loss = logged("loss", np.where(STEPS < 300, 1, np.nan))
    found = findings(loss, event("oom", "CUDA out of memory." + " More." * 99, 77))
    assert list(found) == ["out_of_memory", "nan_loss"]
    assert "line 77: “CUDA out of memory." in found["out_of_memory"].text
    assert len(found["out_of_memory"].text) < 200


def test_an_error_counts_only_if_the_log_goes_no_further():
    loss = logged("loss", falling_loss())
    assert "ValueError: x" in findings(loss, event("error", "ValueError: x", 501))["crash"].text
    assert not findings(loss, event("error", "ValueError: x", 20), event("checkpoint", "x", 502))
