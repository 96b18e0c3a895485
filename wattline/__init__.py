"""Wattline's public names. Each is loaded on first use, so a training job imports little."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wattline.notebook import Run as Run
    from wattline.notebook import read as read
    from wattline.notebook import read_runs as read_runs
    from wattline.recorder.huggingface import HuggingFaceCallback as HuggingFaceCallback
    from wattline.recorder.lightning import LightningCallback as LightningCallback
    from wattline.recorder.script import log, phase
    from wattline.store.errors import InputError as InputError

# In a clone, `components` and `data_loaders` are links to the folders beside this package.
# Where Git makes no links, as on Windows, Python has to look there itself.
if not Path(__file__).with_name("components").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# `from wattline import *` is for a training script, so it needs no framework and no pandas.
__all__ = ["log", "phase"]

_MODULES = {
    "read": "notebook",
    "read_runs": "notebook",
    "Run": "notebook",
    "InputError": "store.errors",
    "log": "recorder.script",
    "phase": "recorder.script",
    "HuggingFaceCallback": "recorder.huggingface",
    "LightningCallback": "recorder.lightning",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'wattline' has no attribute {name!r}")
    globals()[name] = found = getattr(importlib.import_module(f"wattline.{_MODULES[name]}"), name)
    return found
