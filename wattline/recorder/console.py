"""Prints Wattline's messages on standard error, apart from the job's standard output."""

import os
from contextlib import suppress


def say(sentence: str) -> None:
    # One unbuffered write: safe in any thread, and a closed terminal is no reason to fail.
    with suppress(OSError):
        os.write(2, f"wattline: {sentence}\n".encode(errors="replace"))
