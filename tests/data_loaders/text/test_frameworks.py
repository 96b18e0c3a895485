import pytest

from tests.data_loaders.text.frameworks import SAMPLES
from tests.data_loaders.text.reading import read
from wattline.data_loaders.mapping.presets import all_presets


@pytest.mark.parametrize("name", SAMPLES)
def test_a_frameworks_lines_give_its_curves_and_are_never_asked_about(name):
    format_name, text, curves = SAMPLES[name]
    result = read(text)
    assert result.curves == curves
    assert result.info.format == format_name
    if format_name != "Text log":
        assert result.parsed.reading.status == "stated"


def test_every_preset_has_a_sample():
    assert {it.name for it in all_presets()} == {name for name, _, _ in SAMPLES.values()}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_recorders_stamp_changes_nothing_but_the_times(name):
    lines = SAMPLES[name][1].split("\n")[:-1]
    stamped = [f"2026-01-05T17:05:{n:02}.250+01:00 {line}\n" for n, line in enumerate(lines)]
    alone, recorded = read(SAMPLES[name][1]), read("".join(stamped))
    assert recorded.metrics.drop(columns="time_s").equals(alone.metrics.drop(columns="time_s"))
    assert recorded.metrics.time_s.tolist() == (1767629100.25 + alone.metrics.line - 1).tolist()
    assert (recorded.info.clock, recorded.info.utc_offset_s) == ("utc", 3600)
