"""Power sensors with a known truth. `python -m tests.analysis.simulation` prints their errors."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from tests.analysis.build import intervals, run, samples
from wattline.analysis.energy.sensor import Correction, correct
from wattline.analysis.kinds import KINDS

TICK_S = 0.002
WINDOWS_S = (0.0, 0.025, 0.1, 0.25, 0.5, 1.0)
CONDITIONS = {
    "clean": {},
    "noise": {"noise_w": 12.0, "wander": 0.04},
    "drift": {"drift": 0.25},
    "four GPUs": {"gpus": 4, "noise_w": 5.0},
    "all together": {"gpus": 4, "noise_w": 12.0, "wander": 0.04, "drift": 0.25},
    "long phases": {"seconds": (60.0, 15.0, 5.0), "cycles": 8, "noise_w": 5.0, "drift": 0.25},
}
# Here "other" is so brief, or readings so rare, that only train and eval stay within 3%.
HARSH = {
    "brief pauses": {"seconds": (2.3, 0.9, 0.3), "noise_w": 5.0},
    "read once a second": {"interval_s": 1.0, "noise_w": 5.0, "cycles": 200},
}
# How much a moment weighs in a reading, by its age in windows.
RESPONSES = {
    "exponential": lambda age: np.exp(-2 * age),
    "two filters": lambda age: age * np.exp(-4 * age),
    "triangle": lambda age: np.maximum(0.5 - np.abs(age - 0.5), 0),
    "fast and slow parts": lambda age: 3.5 * np.exp(-5 * age) + 0.25 * np.exp(-age / 1.2),
    "window, then a tail": lambda age: np.where(age < 0.7, 1.0, 0.2 * np.exp(-age)),
}
# Sensors and GPUs that differ from the plain moving average.
UNLIKE = {name: {"response": name} for name in RESPONSES} | {
    "held for 0.5 s": {"update_s": 0.5},
    "GPU settles slowly": {"ramp_s": 0.05},
}
SCHEDULES = {
    "many phases": {"cycles": 30},
    "brief pauses": {"cycles": 30, "seconds": (2.3, 0.9, 0.3)},
    "one cycle": {"cycles": 1, "seconds": (8.0, 5.0, 5.0), "lead_s": 3.0},
}


@dataclass
class Simulation:
    window_s: float = 1.0
    delay_s: float = 0.0
    seconds: tuple = (2.3, 0.9, 1.5)  # of train, eval and other in a cycle
    power_w: tuple = (280.0, 410.0, 110.0)
    cycles: int = 60
    jitter: float = 0.2  # of each phase's length
    wander: float = 0.0  # of each phase's power
    noise_w: float = 0.0
    drift: float = 0.0  # of all power, from the start to the end
    gpus: int = 1
    interval_s: float = 0.1
    inferred: bool = False
    seed: int = 0
    response: str = "average"  # one of RESPONSES, each with a mean lag of half the window
    ramp_s: float = 0.0  # the GPU's true power takes this long to settle in a phase
    update_s: float = 0.0  # the sensor holds each reading this long
    instant: bool = False  # the log also has the power over the last 100 ms
    lead_s: float = 0.0  # of other, before the first cycle

    def __post_init__(self):
        random = np.random.default_rng(self.seed)
        kinds = np.tile(np.arange(3), self.cycles)
        lengths = np.take(self.seconds, kinds) * (
            1 + self.jitter * random.uniform(-1, 1, len(kinds))
        )
        if self.lead_s:
            kinds, lengths = np.append(2, kinds), np.append(self.lead_s, lengths)
        ends = np.cumsum(lengths)
        self._ticks = np.arange(0, ends[-1], TICK_S)
        phase = np.searchsorted(ends, self._ticks + TICK_S / 2).clip(max=len(ends) - 1)
        levels_w = np.take(self.power_w, kinds) * random.normal(1, self.wander, len(kinds))
        true_w = levels_w[phase] * (1 + self.drift * (self._ticks / ends[-1] - 0.5))
        if self.ramp_s:
            true_w = pd.Series(true_w).ewm(alpha=TICK_S / self.ramp_s).mean().to_numpy()
        shares = 1 - 0.07 * np.arange(self.gpus)
        self._kinds, self._true_j = kinds[phase], true_w * TICK_S * shares.sum()
        marks = zip(kinds, ends - lengths, ends, strict=True)
        self.tables = [intervals([(KINDS[k], a, b) for k, a, b in marks if k < 2], self.inferred)]
        for gpu, share in enumerate(shares):
            times_s = np.arange(gpu * 0.023 * self.interval_s / 0.1, ends[-1], self.interval_s)
            read_w = self._read(true_w * share, times_s)
            read_w += random.normal(0, self.noise_w, len(times_s))
            readings = {"power_w": read_w}
            if self.instant:
                readings["instant_power_w"] = self._averaged(true_w * share, times_s, 0.1)
                readings["power_w"] = self._averaged(true_w * share, times_s - 0.05, self.window_s)
            self.tables.append(samples(times_s, str(gpu), **readings))
        self.timeline = run(*self.tables)

    def _read(self, true_w, times_s):
        if self.update_s:
            times_s = times_s // self.update_s * self.update_s
        if self.response == "average":
            return self._averaged(true_w, times_s, self.window_s)
        edges = np.linspace(0, 6, 121)
        weights = RESPONSES[self.response]((edges[1:] + edges[:-1]) / 2)
        ages_s, step_s = edges[:-1] * self.window_s, edges[1] * self.window_s
        return weights / weights.sum() @ self._averaged(true_w, times_s - ages_s[:, None], step_s)

    def _averaged(self, true_w, times_s, window_s):
        edges = np.append(-10, np.append(self._ticks, self._ticks[-1] + 10))
        total_j = np.append(0, np.cumsum(np.append(self.power_w[2], true_w) * np.diff(edges)))
        window_s = max(window_s, TICK_S)
        seen = [np.interp(times_s - self.delay_s - age, edges, total_j) for age in (0, window_s)]
        return (seen[0] - seen[1]) / window_s

    def truth_j(self, start=-np.inf, end=np.inf):
        inside = (self._ticks >= start) & (self._ticks < end)
        return np.bincount(self._kinds[inside], self._true_j[inside], 3)

    def errors(self, by_kind, start=-np.inf, end=np.inf, kinds=3):
        """For each kind, as a share of the truth."""
        found_j = [by_kind[kind].energy_j for kind in KINDS[:kinds]]
        return np.abs(found_j / self.truth_j(start, end)[:kinds] - 1)


def main():
    print("| Condition | As read | Train | Eval | Other | Refused | Within ± |")
    usual = list(product(WINDOWS_S, (0.0, 0.1), range(2)))
    rows = {
        name: [(*each, options) for each in usual] for name, options in (CONDITIONS | HARSH).items()
    }
    for name, options in UNLIKE.items():
        variants = [options | schedule | {"noise_w": 5.0} for schedule in SCHEDULES.values()]
        rows[name] = list(product((0.25, 1.0), (0.05,), range(3), variants))
    for name, runs in rows.items():
        read, errors, within, refused = [], [], [], 0
        for window_s, delay_s, seed, options in runs:
            made = Simulation(window_s, delay_s, seed=seed, **options)
            read.append(made.errors(made.timeline.by_kind()))
            if not isinstance(correction := correct(made.timeline), Correction):
                refused += 1
                continue
            kinds = correction.by_kind(made.timeline)
            errors.append(made.errors(kinds))
            within.append(errors[-1] * made.truth_j() <= [kinds[k].uncertainty_j for k in KINDS])
        worst = " | ".join(f"{error:.1%}" for error in np.max(errors, axis=0))
        print(f"| {name} | {np.max(read):.0%} | {worst} | {refused} | {np.mean(within):.0%} |")


if __name__ == "__main__":
    main()
