"""Reads a text log as the store does: in blocks, pickled in between, and again on request."""

from itertools import accumulate

from tests.data_loaders.loading import load


def read(text, cuts=(), **options):
    """`cuts` are the numbers of the lines after which a block ends."""
    data = text if isinstance(text, bytes) else text.encode()
    ends = list(accumulate(len(line) + 1 for line in data.split(b"\n")))
    return load(data, [ends[at - 1] for at in cuts if 0 < at < len(ends)], as_text=True, **options)
