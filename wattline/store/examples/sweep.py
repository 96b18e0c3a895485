"""A simulated sweep in the recorder's formats: three model widths at two power limits."""

import math
from datetime import UTC, datetime
from functools import partial
from itertools import product

import numpy as np

from wattline.recorder.job_file import job_line
from wattline.store.examples.run import as_files, time_stamp

FOLDER = "simulated-sweep"
START_S = datetime(2026, 3, 3, 9, tzinfo=UTC).timestamp()
STEPS, LOG_EVERY, EVAL_EVERY, BATCH = 3000, 20, 150, 256
SEEDS = (0, 1, 2)
# By width: seconds a step with no limit, the power that it would draw, and the loss it nears.
WIDTHS = {128: (0.060, 335.0, 0.392), 256: (0.088, 385.0, 0.362), 512: (0.150, 430.0, 0.349)}
POWER_LIMITS_W = (250, 450)
FAILING, FAILS_AT_STEP = (512, 450, 2), 1100

Files = dict[str, bytes]


def example_sweep() -> dict[str, Files]:
    """Return 18 runs' files by the run's name, the same at every call. One runs out of memory."""
    trials = product(WIDTHS, POWER_LIMITS_W, SEEDS)
    return dict(_simulated_run(number, *trial) for number, trial in enumerate(trials))


def _simulated_run(number: int, width: int, limit_w: int, seed: int) -> tuple[str, Files]:
    random, start_s = np.random.default_rng(number), START_S + 900 * number
    name = f"{FOLDER}/width{width}-{limit_w}W/seed{seed}"
    failed = (width, limit_w, seed) == FAILING
    step_s, wanted_w, floor = WIDTHS[width]
    power_w = min(wanted_w, 0.98 * limit_w) * random.normal(1, 0.006)
    step_s *= max(wanted_w / limit_w, 1) ** 0.33 * random.normal(1, 0.02)
    floor += random.normal(0, 0.003)
    stamp = partial(time_stamp, start_s=start_s)

    log = [
        f"{stamp(0)} wattline: simulated run, not measured on any GPU",
        f"{stamp(0)} Namespace(model='ranker', width={width}, batch_size={BATCH}, lr=0.001, "
        f"max_steps={STEPS}, seed={seed}, output_dir='{name}')",
    ]
    now_s, pace = 4.0, random.normal(1, 0.07)
    for step in range(LOG_EVERY, (FAILS_AT_STEP if failed else STEPS) + 1, LOG_EVERY):
        now_s += LOG_EVERY * step_s
        loss = floor + (0.69 - floor) * math.exp(-5 * pace * (step / STEPS) ** 0.8)
        rate = BATCH / step_s * random.normal(1, 0.01)
        log.append(
            f"{stamp(now_s)} step {step} train_loss {loss - 0.01 + random.normal(0, 0.009):.4f} "
            f"samples_per_second {rate:.0f}"
        )
        if step % EVAL_EVERY < LOG_EVERY:
            auc = 1.16 - 0.93 * loss + random.normal(0, 0.0008)
            log.append(f"{stamp(now_s)} step {step} eval_auc {auc:.4f}")
    if failed:
        log.append(f"{stamp(now_s)} Traceback (most recent call last):")
        log.append(f"{stamp(now_s)} torch.OutOfMemoryError: CUDA out of memory.")

    duration_s = math.ceil(now_s) + 2
    times_s = np.arange(duration_s + 1.0)
    busy = (times_s >= 4) & (times_s <= now_s)
    readings_w = np.round(np.where(busy, power_w, 70) + random.normal(0, 2.5, len(times_s)), 1)
    gpu = ["time,host,gpu,uuid,name,power_w,memory_mib,power_limit_w"]
    gpu += [
        f"{stamp(at_s)},simulated,0,GPU-simulated-0,Simulated GPU,{read_w},"
        f"{2_000 + 38 * width * is_busy},{limit_w}"
        for at_s, read_w, is_busy in zip(times_s, readings_w, busy.tolist(), strict=True)
    ]
    job = job_line("start", start_s, host="simulated", job=f"simulated-{number}")
    job += job_line("end", start_s + duration_s, exit_code=int(failed))
    return name, as_files({"gpu.csv": gpu, "output.log": log}) | {"job.jsonl": job}
