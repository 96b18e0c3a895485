"""Trains a tiny model on the CPU under torchrun: `train_ranks.py PLAN`.

It never ends, unless PLAN is `crash` or Slurm has started it again.
It tells the stand-in for NVML that each rank runs on its GPU. The power readings are simulated.
"""

import itertools
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as distributed

import wattline

plan, rank = sys.argv[1], int(os.environ["RANK"])
gpu, scenario = (
    os.environ["CUDA_VISIBLE_DEVICES"].split(",")[rank],
    Path(os.environ["NVML_STAND_IN"]),
)
(scenario / f"pid.{gpu}.0").write_text(str(os.getpid()))
(scenario / f"processes.{gpu}").write_text("1")

distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
resumed = int(os.environ.get("SLURM_RESTART_COUNT", 0)) > 0
if resumed and not rank:
    print("Resuming from checkpoint at step 20")

for step in range(21, 61) if resumed else itertools.count(1):
    with wattline.phase("train"):
        loss = model(torch.randn(8, 4)).square().mean()
        loss.backward()
        time.sleep(0.1)
    if plan == "crash" and step == 40 and rank:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if not rank:
        wattline.log(step=step, loss=loss)
        if step % 10 == 0:
            print(f"step {step} loss {loss:.4f}")
        if step == 40:
            (scenario / "training").touch()
distributed.destroy_process_group()
