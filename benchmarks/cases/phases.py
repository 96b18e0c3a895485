"""Views of a million phase intervals, beside a thousand over as many readings."""

from collections.abc import Iterator

from benchmarks.cases.scale import opened, views_s
from benchmarks.inputs import MILLION_BLOCKS, THOUSAND_BLOCKS, Inputs
from benchmarks.results import Row, compared


def measure(inputs: Inputs) -> Iterator[Row]:
    with (
        opened(inputs, MILLION_BLOCKS) as (many, _),
        opened(inputs, THOUSAND_BLOCKS) as (few, _),
    ):
        kinds = many.api("report")["kinds"]
        assert kinds["train"]["blocks"] + kinds["eval"]["blocks"] == 1_000_000
        many_s, few_s = views_s({MILLION_BLOCKS: many, THOUSAND_BLOCKS: few})
    work = "A view and its energy by phase, a million phase intervals"
    yield compared(work, many_s, "a thousand", few_s, 1.5)
