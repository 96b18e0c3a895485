"""Which logged values are counts, what they are at each point, and what one of each costs."""

import json

import numpy as np
import pytest
from pytest import approx

from tests.analysis.build import run, series, steady
from tests.analysis.jobs import opened
from wattline.analysis.energy.cost import unit_costs
from wattline.analysis.energy.sensor import NoCorrection
from wattline.analysis.units import work_per_figure
from wattline.reports.summary import Summary

STEPS = np.arange(10.0, 101, 10)


def logged(name, values, split="train", steps=STEPS):
    return series(name, np.broadcast_to(values, len(steps)), split, step=steps, time_s=steps / 2)


def counts(timeline):
    return {count.name: count for count in timeline.counts if not count.is_step}


@pytest.mark.parametrize(
    ("name", "head", "write"),
    [
        ("a.log", "", "step {0} | loss {1} | tokens {2}".format),
        ("a.log", "", "tokens {2} loss {1}".format),
        ("a.log", "", "Step {0}: loss {1} ({2} tokens)".format),
        ("a.log", "", lambda step, loss, n: f"step {step} loss={loss} tokens={n / 1e6:.1f}M"),
        ("a.log", "", "step {0} loss={1} frames={2:,}".format),
        ("a.csv", "tokens,loss\n", "{2},{1}".format),
        ("a.jsonl", "", lambda step, loss, n: json.dumps({"step": step, "loss": loss, "flops": n})),
    ],
)
def test_a_count_is_read_from_a_log(tmp_path, name, head, write):
    lines = [write(10 * n, round(3 / n**0.3, 4), 300_000 * n) + "\n" for n in range(1, 21)]
    with opened(tmp_path, {name: head + "".join(lines)}) as timeline:
        (count,) = counts(timeline).values()
        assert count.against(timeline.headline).keys == approx(300_000 * np.arange(1, 21))


@pytest.mark.parametrize(
    ("name", "values", "is_count"),
    [
        ("games", STEPS * 3, True),
        ("total_gflops", STEPS / 7, True),
        ("tokens", np.round(STEPS / 40) * 1e9, True),
        ("lr", STEPS / 1e5, False),
        ("weight_norm", STEPS**0.5, False),
        ("max_mem", STEPS * 3, False),
        ("tokens_per_s", STEPS * 3, False),
        ("tokens", 4096.0, False),
        ("tokens", STEPS % 30, False),
        ("accuracy", STEPS, False),
    ],
)
def test_not_all_that_rises_is_a_count(name, values, is_count):
    assert bool(counts(run(logged(name, values)))) == is_count


def test_a_sparse_count_is_found_at_every_point():
    steps = np.arange(0.0, 121, 5)
    timeline = run(logged("tokens", STEPS * 64), logged("loss", 1.0, "eval", steps))
    assert counts(timeline)["tokens"].against(timeline.headline).keys == approx(steps * 64)


def test_each_training_of_a_log_has_its_own_count(tmp_path):
    lines = [
        f"step {step} loss {1 / step:.4f} tokens {step * batch}\n"
        + f"step {step} val_loss {2 / step:.4f}\n" * (step % 10 == 0)
        for batch in (100, 300)
        for step in range(1, 21)
    ]
    with opened(tmp_path, {"a.log": "".join(lines)}) as timeline:
        curve = counts(timeline)["tokens"].against(timeline.headline)
    assert (curve.keys.tolist(), curve.backs.tolist()) == ([1000, 2000, 3000, 6000], [2])


def test_each_count_has_an_energy():
    names = {"tokens": 1000, "total_flops": 1e15, "frames": 4, "tokens_in_billions": 0.001}
    timeline = run(steady(50), *(logged(name, STEPS * each) for name, each in names.items()))
    costs = {cost.per: cost.energy_j for cost in unit_costs(timeline, NoCorrection(""))}
    wanted = {"step": 50, "token": 0.05, "FLOP": 5e-14, "frame": 12.5}
    assert costs == approx(wanted | {"“tokens_in_billions” unit": 50_000}, abs=0, rel=1e-6)
    assert work_per_figure("FLOP", costs["FLOP"]) == (10**9, "1B FLOPs")
    assert set(Summary(timeline).count_names) == set(names)
