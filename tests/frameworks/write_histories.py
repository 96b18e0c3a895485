"""Has a real library write a small simulated sweep: `python write_histories.py LIBRARY FOLDER`.

Run 0 has lr 0.1, 100 W and a best AUC of 0.8; run 1 has 0.01, 200 W and 0.9.
"""

import sys
import time
from pathlib import Path

RUNS = [(0.1, 100.0, 0.8), (0.01, 200.0, 0.9)]
START_MS = 1_767_607_200_000


def mlflow_store(uri, artifacts):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(uri)
    experiment = client.create_experiment("ranker", artifacts.as_uri())
    for number, (lr, power_w, auc) in enumerate([*RUNS, *RUNS]):
        start_ms = START_MS + 600_000 * number
        run = client.create_run(experiment, start_ms, run_name=f"try-{number}").info.run_id
        metrics = []
        for step in range(7):
            at_ms = start_ms + 10_000 * step
            values = {
                "train/loss": float("nan") if step == 3 else 2 - step / 10,
                "val_auc": auc - abs(step - 5) / 100,
                "system/gpu_0_power_usage_watts": power_w,
                "system/gpu_0_power_usage_percentage": 40.0,
                "system/gpu_0_memory_usage_megabytes": 2000.0,
                "system/cpu_utilization_percentage": 12.0,
            }
            metrics += [Metric(key, value, at_ms, step) for key, value in values.items()]
        client.log_batch(run, metrics, [Param("optimizer/lr", str(lr)), Param("seed", "7")])
        client.set_terminated(run, "FAILED" if number == 2 else "FINISHED", start_ms + 60_000)
    client.delete_run(run)


def mlflow_sqlite(folder):
    mlflow_store(f"sqlite:///{folder / 'mlflow.db'}", folder / "artifacts")


def mlflow_files(folder):
    mlflow_store((folder / "mlruns").as_uri(), folder / "artifacts")


def wandb_offline(folder):
    import wandb

    # Its monitor would ask cloud providers' metadata services what machine this is.
    settings = wandb.Settings(
        mode="offline", x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True
    )
    for number, (lr, power_w, auc) in enumerate(RUNS):
        config = {"optimizer": {"lr": lr}, "seed": 7}
        named = {"name": f"try-{number}", "project": "ranker" if number else None}
        run = wandb.init(dir=folder, config=config, settings=settings, **named)
        run.config.update({"notes": "x" * 40_000})  # a record that spans blocks of the file
        for step in range(7):
            run.log({"train": {"loss": 2 - step / 10}, "val_auc": auc - abs(step - 5) / 100})
            # There is no GPU here, so the readings are sent as the library's monitor sends them.
            run._interface.publish_stats({"gpu.0.powerWatts": power_w, "gpu.0.powerPercent": 40})
            time.sleep(0.1)
        run.finish(exit_code=3 * number)


def wandb_resumed(folder):
    """One run in two attempts, of which each has seven steps of 100 against a key of its own."""
    import wandb

    settings = wandb.Settings(
        mode="offline", x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True
    )
    for attempt in range(2):
        for name in ("plain", "axis"):
            run = wandb.init(dir=folder, id=name, name=name, resume="allow", settings=settings)
            if name == "axis":
                run.define_metric("*", step_metric="tick")
            for step in range(7 * attempt, 7 * attempt + 7):
                run.log({"loss": 2 - step / 10} | ({"tick": 100 * step} if name == "axis" else {}))
            run.finish(exit_code=1 - attempt)
        time.sleep(1)  # its folder is named by the second


def codecarbon(folder):
    from codecarbon import OfflineEmissionsTracker

    for number in range(2):
        tracker = OfflineEmissionsTracker(
            project_name=f"try-{number}", country_iso_code="FRA", output_dir=str(folder)
        )
        tracker.start()
        tracker._total_gpu_energy.kWh += 0.001 * (number + 1)  # in place of a GPU
        time.sleep(1)
        tracker.flush()
        tracker._total_gpu_energy.kWh += 0.001
        time.sleep(1)
        tracker.stop()


def tensorboard(folder):
    from torch.utils.tensorboard import SummaryWriter

    for number, (lr, _, auc) in enumerate(RUNS):
        with SummaryWriter(folder / f"try-{number}") as writer:
            for step in range(7):
                writer.add_scalars("loss", {"train": 2 - step / 10, "val": 3 - step / 10}, step)
                writer.add_scalar("val_auc", auc - abs(step - 5) / 100, step)
            writer.add_hparams({"optimizer.lr": lr, "seed": 7, "net": "mlp", "amp": True}, {"x": 1})


def hydra_multirun(folder):
    import logging

    import hydra

    @hydra.main(version_base=None)
    def train(config):
        auc = {lr: auc for lr, _, auc in RUNS}[config.optimizer.lr]
        for step in range(7):
            logging.info("step %d val_auc=%.2f", step, auc - abs(step - 5) / 100)

    sys.argv[1:] = ["-m", "+optimizer.lr=0.1,0.01", "+seed=7", f"hydra.sweep.dir={folder}"]
    train()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]).absolute())
