"""Records phases and metrics from the Hugging Face Trainer."""

import re
from typing import Any

from transformers import TrainerCallback

from wattline.recorder.journal import journal
from wattline.recorder.script import OpenPhases, split_named_by, under_split


class HuggingFaceCallback(TrainerCallback):  # type: ignore[misc]
    """Pass as `Trainer(callbacks=[wattline.HuggingFaceCallback()])`.

    The Trainer has no hook for the start of an evaluation. A scheduled one is marked when the
    Trainer announces it; any other is marked when it ends, dated back by its reported runtime.
    """

    def __init__(self) -> None:
        self._phases = OpenPhases()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._phases.end("eval", "train")  # Left open if an earlier train() raised.
        self._phases.begin("train")
        if journal:
            journal.state_length(state.max_steps)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._phases.end("eval", "train")

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._phases.end("eval")  # Another callback may have cancelled the evaluation.

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # When logging is due too it comes first, and on_log begins the phase.
        if control.should_evaluate and not control.should_log:
            self._phases.begin("eval")

    on_epoch_end = on_step_end

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        # The closing log has the whole run's mean loss, which is not a point on the curve.
        if journal and logs and state.is_local_process_zero and "total_flos" not in logs:
            evaluated = any(key.endswith("_runtime") for key in logs)
            values = _as_evaluation(logs, "eval") if evaluated else logs
            journal.write({"step": state.global_step, **values})
        if control.should_evaluate:
            self._phases.begin("eval")

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        if "eval" in self._phases.names:
            self._phases.end("eval")
        else:
            tested = any(split_named_by(key) == "test" for key in metrics)
            _mark_just_ended("test" if tested else "eval", metrics)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        _mark_just_ended("test", metrics)
        if journal and state.is_local_process_zero:
            journal.write({"step": state.global_step, **_as_evaluation(metrics, "test")})


def _as_evaluation(metrics: dict[str, float], split: str) -> dict[str, object]:
    """Return the values under keys that name a split, whatever their `metric_key_prefix`."""
    # An evaluation on the training set must not join the curve of the training loss.
    renamed = {re.sub("^train_", "train/dataset_", key): value for key, value in metrics.items()}
    return under_split(renamed, split)


def _mark_just_ended(name: str, metrics: dict[str, float]) -> None:
    runtimes_s = [value for key, value in metrics.items() if key.endswith("_runtime")]
    if journal and runtimes_s:
        journal.begin(name, sync=False, ago_s=max(runtimes_s))
        journal.end(name, sync=False)
