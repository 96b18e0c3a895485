"""Awkward ten-minute runs for the property tests."""

import numpy as np

from tests.analysis.build import T0, intervals, samples


def random_power(random, gpu="0"):
    """Uneven readings with a few holes."""
    gaps_s = random.uniform(0.1, 0.9, 900)
    gaps_s[random.choice(np.arange(20, 880, 20), random.integers(3), replace=False)] = 70
    return samples(T0 + np.cumsum(gaps_s), gpu, power_w=random.uniform(50, 400, 900))


def random_marks(random):
    """Steps and evaluations, some inside epochs, with saves between and a wrapper around all."""
    rows, now_s = [], T0 + random.uniform(-5, 5)
    first_s = now_s
    while now_s < T0 + 600:
        epoch_s = now_s
        for name in random.choice(["train_step", "eval_batch", "save"], 4, p=[0.5, 0.3, 0.2]):
            for _ in range(random.integers(1, 12)):
                start_s = now_s + random.choice([0, 0.01, 0.4, 3.0], p=[0.3, 0.5, 0.1, 0.1])
                now_s = start_s + random.uniform(0.05, 0.9)
                rows.append((str(name), start_s, now_s))
        if random.random() < 0.2:
            rows.append(("train_epoch", epoch_s, now_s))
    return intervals([*rows, ("finetuning", first_s, now_s)])
