"""Trains a linear model. Arguments: Lightning's package name, and the number of processes."""

import importlib
import json
import sys
import time
from pathlib import Path

import torch

import wattline

lightning = importlib.import_module(sys.argv[1])
passes = []


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def loss(self, batch):
        passes.append([time.time(), "train" if self.training else "eval"])
        return self.layer(batch).square().mean()

    def training_step(self, batch):
        loss = self.loss(batch)
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True)
        self.log("constant", 1.0)
        return loss

    def on_train_epoch_end(self):
        self.log("epoch_score", float(self.current_epoch), sync_dist=True)

    def predict_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch), sync_dist=True)
        self.log("auc", 0.75, sync_dist=True)

    def test_step(self, batch):
        self.log("loss", self.loss(batch), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
devices = int(sys.argv[2])
batches = torch.utils.data.DataLoader(torch.randn(32 * devices, 4), batch_size=4)
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=devices,
    max_epochs=2,
    log_every_n_steps=2,
    accumulate_grad_batches=2,
    logger=lightning.loggers.CSVLogger(".", name="truth", version=0),
    enable_checkpointing=False,
    callbacks=[wattline.LightningCallback()],
)
model = Model()
trainer.fit(model, batches, batches)
trainer.test(model, batches)
trainer.predict(model, batches)
if trainer.is_global_zero:
    Path("truth.json").write_text(json.dumps({"passes": passes}))
