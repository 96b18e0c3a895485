"""Records phases and metrics from a Lightning Trainer."""

import importlib.util
import sys
from typing import Any

from wattline.recorder.journal import journal
from wattline.recorder.script import OpenPhases, under_split

# Lightning comes under two names, and a Trainer takes only callbacks of its own.
if "lightning.pytorch" not in sys.modules and (
    "pytorch_lightning" in sys.modules or not importlib.util.find_spec("lightning")
):
    from pytorch_lightning import Callback
else:
    from lightning.pytorch import Callback


class LightningCallback(Callback):  # type: ignore[misc]
    """Pass as `Trainer(callbacks=[wattline.LightningCallback()])`."""

    def __init__(self) -> None:
        self._phases = OpenPhases()
        self._seen: dict[str, object] = {}
        self._ended_epoch: tuple[int, set[str]] | None = None  # with the keys already written

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._phases.begin("train")
        if journal:  # The data is set up by now, so asking loads nothing.
            journal.state_length(trainer.estimated_stepping_batches)

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any, **__: Any) -> None:
        values = self._new_values(trainer)
        # Reading a value waits for the GPU, so do it only as often as Lightning's loggers do.
        every = trainer.log_every_n_steps
        if every and trainer.global_step % every == 0 and not _is_accumulating(trainer):
            _write(trainer, values, "train")

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        _write(trainer, values := self._new_values(trainer), "train")
        self._ended_epoch = trainer.current_epoch, set(values)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self._write_late_values(trainer)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._write_late_values(trainer)
        self._phases.end("train")

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        self._phases.begin("eval")

    def on_validation_batch_end(self, trainer: Any, module: Any, *_: Any, **__: Any) -> None:
        self._new_values(trainer)  # An evaluation's own batches have no place on the step axis.

    on_test_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self._phases.end("eval")
        values = self._new_values(trainer)
        if not trainer.sanity_checking:
            _write(trainer, values, "eval")

    def on_test_start(self, trainer: Any, module: Any) -> None:
        self._phases.begin("test")

    def on_test_end(self, trainer: Any, module: Any) -> None:
        self._phases.end("test")
        _write(trainer, self._new_values(trainer), "test")

    def on_predict_start(self, trainer: Any, module: Any) -> None:
        self._phases.begin("test")

    def on_predict_end(self, trainer: Any, module: Any) -> None:
        self._phases.end("test")

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        self._phases.end("test", "eval", "train")

    def _write_late_values(self, trainer: Any) -> None:
        """Write what the module logged in its `on_train_epoch_end`, which runs after ours."""
        if self._ended_epoch is not None:
            epoch, written = self._ended_epoch  # Lightning makes new tensors for these too.
            late = {k: value for k, value in self._new_values(trainer).items() if k not in written}
            _write(trainer, late, "train", epoch)
            self._ended_epoch = None

    def _new_values(self, trainer: Any) -> dict[str, object]:
        """Return the values logged since the last call, which are those with a new tensor.

        Every rank must call this, recorded or not, since it can reduce values across ranks.
        """
        seen, self._seen = self._seen, dict(trainer.logged_metrics)
        return {key: value for key, value in self._seen.items() if seen.get(key) is not value}


def _is_accumulating(trainer: Any) -> bool:
    batches_done = trainer.fit_loop.epoch_loop.batch_idx + 1
    return bool(batches_done % trainer.accumulate_grad_batches and not trainer.is_last_batch)


def _write(trainer: Any, values: dict[str, object], split: str, epoch: int | None = None) -> None:
    if journal and trainer.local_rank == 0:
        epoch = trainer.current_epoch if epoch is None else epoch
        position = {"step": trainer.global_step, "epoch": epoch}
        journal.write(under_split(values, split) | position)
