"""Small simulated sweeps on disk, with known energy."""

from datetime import UTC, datetime

START_S = datetime(2026, 1, 5, 10, tzinfo=UTC).timestamp()
RUN_S, IDLE_W = 300, 50.0


def stamp(elapsed_s):
    return datetime.fromtimestamp(START_S + elapsed_s, UTC).isoformat()


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def train_log(start_s=0, auc=0.8, stamped=True):
    lines = [
        (at, f"step {at} loss={2 - at / RUN_S:.4f} val_auc={auc * (at + 700) / 1000:.4f}\n")
        for at in range(0, RUN_S + 1, 10)
    ]
    return "".join(f"{stamp(start_s + at)} {text}" if stamped else text for at, text in lines)


def gpu_log(power_w_at, end_s, start_s=0):
    rows = (f"{stamp(at)},0,{power_w_at(at)}\n" for at in range(start_s, end_s + 1))
    return "timestamp,gpu,power_w\n" + "".join(rows)


def hydra_sweep():
    """Two learning rates and two seeds. Each run has a GPU log: 100 W, 110 W, 120 W and 130 W."""
    files = {"multirun.yaml": "hydra: {}\n"}
    for number, (lr, seed) in enumerate((lr, seed) for lr in ("0.1", "1e-3") for seed in (0, 1)):
        files |= {
            f"{number}/.hydra/config.yaml": f"optimizer:\n  lr: {lr}\nseed: {seed}\n",
            f"{number}/.hydra/hydra.yaml": f"hydra:\n  job:\n    num: {number}\n",
            f"{number}/my_app.log": train_log(auc=0.7 + number / 100),
            f"{number}/power.csv": gpu_log(lambda _at, number=number: 100 + 10 * number, RUN_S),
        }
    return files


def host_sweep():
    """Three runs one after another, at 200 W, 300 W and 400 W, beside the host's one log."""

    def power_w_at(at):
        number, within_s = divmod(at - 600, 900)
        return 200 + 100 * number if at >= 600 and within_s <= RUN_S else IDLE_W

    logs = {f"lr=0.{n + 1}/train.log": train_log(600 + 900 * n) for n in range(3)}
    return logs | {"gpu.csv": gpu_log(power_w_at, 3200)}
