"""How a command loads its libraries, and how it ends on bad input."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from wattline.store.errors import InputError, input_errors


@contextmanager
def plain_errors(*others: type[Exception]) -> Iterator[None]:
    """Exit with status 1 and the cause, and no traceback, on bad input or these `others`."""
    caught: tuple[type[Exception], ...] = (InputError, *others)
    try:
        with input_errors():
            yield
    except caught as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Make the imports in the block quicker. `record` must not use it: it sets a variable."""
    # Our matrices are small, and NumPy's idle threads would spin on the cores that parsing needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live to the end, so the collector need never walk them
        gc.set_threshold(20_000)  # what parsing makes mostly lives on, so few passes find garbage
        gc.enable()
