"""Two things that every part of the recorder does without holding up the job."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Start a thread that cannot keep the process from ending, even if it hangs for good."""
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def say(sentence: str) -> None:
    """Print one of Wattline's messages on standard error, apart from the job's output."""
    # One unbuffered write: safe in any thread, and a closed terminal is no reason to fail.
    with suppress(OSError):
        os.write(2, f"wattline: {sentence}\n".encode(errors="replace"))
