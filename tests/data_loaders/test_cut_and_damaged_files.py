"""Every format, cut into pieces, damaged, and read with any choice of columns."""

from functools import cache

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.data_loaders.fixtures import EVERY, as_bytes
from tests.data_loaders.loading import assert_same, load
from wattline.data_loaders.choices import COLUMN_ROLES
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.reader import HEAD_BYTES

every_fixture = pytest.mark.parametrize("fixture", EVERY, ids=lambda fixture: fixture.__name__)
JUNK = [b"\n", b"\r", b'"', b",", b";", b" ", b"\0", b"\xff", b"-", b"{", b"[", b":", b"/", b"#"]
JUNK += [b"nan", b"inf", b"1e999", b"9" * 30, b"N/A", b"\\ud800", b"null", b"_end", "²٣".encode()]
shares = st.floats(0, 1)
damages = st.lists(st.tuples(shares, st.integers(0, 40), st.sampled_from([b"", *JUNK])), max_size=5)


@cache
def past_the_head(fixture):
    return as_bytes(fixture, int(1.3 * HEAD_BYTES / len(as_bytes(fixture, 50)) * 50))


@cache
def intact(fixture):
    return load(as_bytes(fixture))


def damaged(data, changes, start=0):
    for share, length, junk in changes:
        at = start + int(share * (len(data) - start))
        data = data[:at] + junk + data[at + length :]
    return data


def outcome(data, cuts=(), **choices):
    try:
        return load(data, cuts, **choices)
    except LoadError as error:
        return str(error)


@every_fixture
@settings(max_examples=4)
@given(places=st.lists(shares, min_size=1, max_size=4))
def test_cutting_a_short_file_changes_nothing(fixture, places):
    data = as_bytes(fixture)
    assert_same(load(data, [int(share * len(data)) for share in places]), intact(fixture))


@every_fixture
@settings(max_examples=3)
@given(places=st.lists(shares, min_size=2, max_size=8), changes=damages)
def test_cutting_past_the_head_changes_nothing_even_among_damaged_lines(fixture, places, changes):
    data = damaged(past_the_head(fixture), changes, start=HEAD_BYTES)
    cuts = [HEAD_BYTES + int(share * (len(data) - HEAD_BYTES)) for share in places]
    assert_same(load(data, [*cuts, cuts[0] + 1]), load(data))


@every_fixture
@settings(max_examples=20)
@given(changes=damages, kept=st.one_of(st.just(1), shares))
@example(changes=[(0.9, 3, b"#")], kept=0.95)
def test_a_damaged_file_gives_sound_rows_unless_its_start_is_hit(fixture, changes, kept):
    data = damaged(as_bytes(fixture), changes)
    found = outcome(data[: int(kept * len(data))], cuts=[0])
    if isinstance(found, str):
        assert found.endswith(".")
        assert min([kept, *(share for share, _, _ in changes)]) < 0.6, found
        return
    if not found.samples.empty:
        assert np.isfinite(found.samples["time_s"]).all()
        assert not (found.samples.get("power_w", np.zeros(1)) < 0).any()
    assert all(start_s <= end_s for _, start_s, end_s in found.spans())


def test_a_column_is_not_both_the_step_and_the_only_metric():
    found = outcome(b"time,loss\n1,0.5\n2,0.4\n", time="time", step="time", metrics=("time",))
    assert found == "The column 'time' cannot be both the step and the only metric."


@every_fixture
@settings(max_examples=15)
@given(picks=st.dictionaries(st.sampled_from([*COLUMN_ROLES, "metrics"]), shares, max_size=3))
def test_any_choice_of_columns_gives_rows_or_a_message(fixture, picks):
    columns = [*intact(fixture).info.preview.columns, "none"]
    choices = {role: columns[int(share * (len(columns) - 1))] for role, share in picks.items()}
    if "metrics" in choices:
        choices["metrics"] = (choices["metrics"],)
    found = outcome(as_bytes(fixture), **choices)
    assert (
        (choices and isinstance(found, str))
        or found.spans()
        or len(found.samples) + len(found.host_samples) + len(found.metrics)
    )


@every_fixture
def test_choosing_the_columns_that_were_detected_gives_the_same_values(fixture):
    detected = intact(fixture).info.preview.detected
    found = load(as_bytes(fixture), **{it: detected[it] for it in COLUMN_ROLES if it in detected})
    assert_same(found, intact(fixture), but_lines=True)
