"""What a training job imports: `phase`, `log`, `HuggingFaceCallback` and `LightningCallback`."""

import importlib
from typing import TYPE_CHECKING

from wattline._script import log, phase

if TYPE_CHECKING:
    from wattline._huggingface import HuggingFaceCallback as HuggingFaceCallback
    from wattline._lightning import LightningCallback as LightningCallback

# Without the callbacks, or `from wattline import *` would need both frameworks.
__all__ = ["log", "phase"]

_CALLBACK_MODULES = {"HuggingFaceCallback": "_huggingface", "LightningCallback": "_lightning"}


def __getattr__(name: str) -> object:
    if name not in _CALLBACK_MODULES:
        raise AttributeError(f"module 'wattline' has no attribute {name!r}")
    return getattr(importlib.import_module(f"wattline.{_CALLBACK_MODULES[name]}"), name)
