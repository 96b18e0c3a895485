import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.text.rules import all_formats

each_format = pytest.mark.parametrize("declared", all_formats(), ids=lambda it: it.name)


@each_format
def test_a_format_reads_its_sample(declared):
    result = read(declared.sample)
    assert {name: result.series.get(name) for name in declared.expected} == declared.expected
    assert result.info.format == declared.name


@each_format
def test_the_recorders_stamp_changes_nothing_but_the_times(declared):
    lines = declared.sample.split("\n")[:-1]
    stamped = [f"2026-01-05T17:05:{n:02}.250+01:00 {line}\n" for n, line in enumerate(lines)]
    alone, recorded = read(declared.sample), read("".join(stamped))
    assert recorded.metrics.drop(columns="time_s").equals(alone.metrics.drop(columns="time_s"))
    assert recorded.metrics.time_s.tolist() == (1767629100.25 + alone.metrics.line - 1).tolist()
    assert (recorded.info.clock, recorded.info.utc_offset_s) == ("utc", 3600)
