import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data_loaders.text.frameworks import SAMPLES
from tests.data_loaders.text.reading import read
from tests.data_loaders.text.test_grammar import HOME_MADE

PIECES = [
    *(text for _, text, _ in SAMPLES.values()),
    *(text + "\n" for text in HOME_MADE),
    "Config:\noptim:\n  lr: 0.1\n\n  momentum: 0.9\nseed: 1\n",
    "Namespace(lr=0.1, layers=[2, 3], name='a')\n",
    "[fi] Dictionary: 9 types\n[fi] a.fi: 2 sents, 3 tokens, 0.0% replaced by <unk>\n",
    "[2024-03-01 10:00:05][INFO]\nDev results at epoch 1:\nf1: 0.5\nuar: 0.25\n",
    "Best results:\nf1: 0.5\n",
    "Saved checkpoint a.pt\nRuntimeError: CUDA out of memory\n",
    "12/02/2024 10:00:00 step 1 loss 0.5\n13/02/2024 10:00:00 step 2 loss 0.5\n",
    "Loss: 0.5\n" * 12,
]
logs = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)
damage = st.sampled_from([b"", b"\n", b"\r", b"\0", b"\xff", b"9" * 400, b"nan", b"-", b",", b" "])
quick = settings(max_examples=60, deadline=None, derandomize=True)


@quick
@given(logs, st.sets(st.integers(1, 40), max_size=8))
def test_where_blocks_are_cut_changes_nothing(text, cuts):
    text = "Namespace(seed=1)\n" + text
    whole, cut = read(text), read(text, cuts)
    pd.testing.assert_frame_equal(cut.metrics, whole.metrics, check_exact=True)
    assert (cut.spans(), cut.facts, cut.info) == (whole.spans(), whole.facts, whole.info)


@quick
@given(logs, st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), damage), max_size=12))
def test_damage_to_some_lines_leaves_the_others_readable(text, edits):
    data = text.encode()
    for share, length, insert in edits:
        at = int(share * len(data))
        data = data[:at] + insert + data[at + length :]
    sound = "".join(f"step {n} reward {n}.125\n" for n in (1, 2, 3)).encode()
    result = read(sound + data + b"\n", cuts=[3])
    assert result.metrics.value[:3].tolist() == [1.125, 2.125, 3.125]
    json.dumps([fact.values for fact in result.facts], allow_nan=False)


@pytest.mark.parametrize("unit", ["a", " ", "1 ", "loss: 1 ", "(", "%|", "{'a': "])
def test_a_huge_line_is_passed_over(unit):
    result = read(f"{unit * 20_000}x\nstep 1 loss 0.5\n")
    assert (result.curves, result.info.skipped_lines) == ({"train step loss": [0.5]}, 1)
