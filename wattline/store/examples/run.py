"""A simulated run in the recorder's formats, for people who have no logs at hand."""

import math
from datetime import UTC, datetime

import numpy as np

from wattline.columns.arrays import Floats

START_S = datetime(2026, 3, 2, 9, 30, tzinfo=UTC).timestamp()
STEPS, EVAL_EVERY, EVAL_BATCHES, LOG_EVERY, STALL_STEP = 1200, 60, 36, 4, 510
TICK_S = 0.01
POWER_W = {"idle": 74.0, "train": 268.0, "eval": 392.0}
# Learning rate, batch size, seconds a step, and the step from which it overfits.
VARIANTS = ((3e-4, 64, 0.135, 780), (6e-4, 64, 0.135, 540), (3e-4, 128, 0.19, 960))


def example_files(seed: int = 0) -> dict[str, bytes]:
    """The same seed gives the same bytes. Seeds 0, 1 and 2 differ in their configuration."""
    job = _SimulatedJob(seed)
    job.run()
    return as_files({"gpu.csv": job.gpu_rows(), "markers.csv": job.markers, "output.log": job.log})


def as_files(texts: dict[str, list[str]]) -> dict[str, bytes]:
    return {name: "\n".join([*lines, ""]).encode() for name, lines in texts.items()}


def time_stamp(elapsed_s: float, start_s: float = START_S) -> str:
    return datetime.fromtimestamp(start_s + elapsed_s, UTC).isoformat(timespec="milliseconds")


class _SimulatedJob:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._seed = seed
        self._lr, self._batch, self._step_s, self._best_step = VARIANTS[seed % len(VARIANTS)]
        self._now_s = 0.0
        self._load: list[tuple[float, float]] = []  # when each load ends, and its power
        self.markers = ["time,marker"]
        self.log: list[str] = []

    def run(self) -> None:
        self._say("wattline: simulated run, not measured on any GPU")
        self._say(
            f"Namespace(model='ranker-small', dataset='clicks', batch_size={self._batch}, "
            f"lr={self._lr}, warmup_steps=60, max_steps={STEPS}, eval_every={EVAL_EVERY}, "
            f"precision='bf16', seed={self._seed})"
        )
        self._work("idle", 3.0)
        for step in range(1, STEPS + 1):
            self._train(step)
            if step % EVAL_EVERY == 0:
                self._evaluate(step)
            if step == self._best_step:
                self._say(f"Saving checkpoint to checkpoints/step-{step}.pt")
                self._work("idle", 1.6, "save_checkpoint")
            if step == STALL_STEP:
                self._say("Waiting for the next shard of the data")
                self._work("idle", 13.0)
        self._work("idle", 2.0)

    def _train(self, step: int) -> None:
        self._work("train", self._step_s * self._random.uniform(0.96, 1.04), "train_step")
        if step % LOG_EVERY == 0:
            loss = self._loss(step) - 0.05 * step / STEPS + self._random.normal(0, 0.011)
            lr = self._lr * min(step / 60, 0.55 + 0.45 * math.cos(math.pi * step / STEPS))
            rate = self._batch / self._step_s * self._random.uniform(0.97, 1.03)
            self._say(
                f"step {step} train_loss {loss:.4f} lr {lr:.3e} samples_per_second {rate:.1f}"
            )

    def _evaluate(self, step: int) -> None:
        for _ in range(EVAL_BATCHES):
            self._work("eval", self._random.uniform(0.058, 0.066), "eval_batch")
        overfit = max(step - self._best_step, 0) / STEPS
        loss = self._loss(step) + 0.012 + 0.14 * overfit + self._random.normal(0, 0.0008)
        auc = 1.175 - 0.93 * loss + self._random.normal(0, 0.0005)
        self._say(f"step {step} eval_loss {loss:.4f} eval_auc {auc:.4f}")

    def _loss(self, step: int) -> float:
        return 0.3 + 1.6 / self._batch + 0.37 * math.exp(-4 * step / self._best_step)

    def _say(self, text: str) -> None:
        self.log.append(f"{time_stamp(self._now_s)} {text}")

    def _work(self, load: str, seconds: float, marker: str | None = None) -> None:
        start_s, self._now_s = self._now_s, self._now_s + seconds
        self._load.append((self._now_s, POWER_W[load] * self._random.normal(1, 0.025)))
        if marker:
            self.markers.append(f"{START_S + start_s:.6f},{marker}_start")
            self.markers.append(f"{START_S + self._now_s - 0.002:.6f},{marker}_end")

    def gpu_rows(self) -> list[str]:
        ends_s, loads_w = np.array(self._load).T
        ticks_s = np.arange(0, self._now_s, TICK_S)
        true_w = loads_w[np.searchsorted(ends_s, ticks_s)]
        busy = true_w > 2 * POWER_W["idle"]
        power_w, utilization = _trailing_mean(true_w, 1.0), _trailing_mean(97.0 * busy, 0.5)
        temperature_c = 22 + _trailing_mean(true_w, 20.0) / 6.2
        evaluated = np.maximum.accumulate(true_w > (POWER_W["train"] + POWER_W["eval"]) / 2)
        memory_mib = np.interp(ticks_s, [0.5, 3, 5], [420, 3_900, 8_200 + 90 * self._batch])
        memory_mib += 1_650 * evaluated
        rows = [
            "time,host,gpu,uuid,name,power_w,memory_mib,utilization_pct,temperature_c,"
            "sm_clock_mhz,throttle,power_limit_w,memory_total_mib"
        ]
        for tick in range(0, len(ticks_s), 10):
            for gpu, share in enumerate((1.0, 0.955)):
                name = "," if tick else f"GPU-simulated-{gpu},Simulated GPU"
                limits = "," if tick else "450,24564"
                read_w = power_w[tick] * share + self._random.normal(0, 1.2)
                state = f"{memory_mib[tick] - 610 * gpu * evaluated[tick]:.0f},"
                state += f"{utilization[tick]:.0f},{temperature_c[tick] * share:.0f},"
                state += "2520,0" if busy[tick] else "210,1"
                row = f"{time_stamp(ticks_s[tick])},simulated,{gpu},{name},{read_w:.2f}"
                rows.append(f"{row},{',,,,' if tick % 100 else state},{limits}")
        return rows


def _trailing_mean(values: Floats, window_s: float) -> Floats:
    ticks = round(window_s / TICK_S)
    totals: Floats = np.cumsum(np.append(np.full(ticks, values[0]), values))
    return (totals[ticks:] - totals[:-ticks]) / ticks
