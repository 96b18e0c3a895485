import random
import uuid

import pyarrow as pa
import pytest

from tests.data_loaders.text.frameworks import SAMPLES
from tests.data_loaders.text.reading import read
from wattline.data_loaders.mapping.headings import heading_of
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text import block
from wattline.data_loaders.text.block import LineBlock
from wattline.data_loaders.text.prose import MAX_OTHER_KINDS, OTHERS_LEFT_OUT, ProseFilter
from wattline.data_loaders.text.wording import read_wording

STAMP = "2025-09-15 10:00:00,123"
PREFIXES = ["", f"{STAMP} INFO ", f"[{STAMP}] [INFO] [data.py:12] ", f"{STAMP} - loader - INFO - "]
SENTENCES = [
    "the kettle was left on the stove",
    "Prompt: a quiet harbour in the morning fog",
    "Saving model to /out/last for the night",
    "the checkpoint saved to the shared disk",
    "CUDA out of memory while we allocate",
    "RuntimeError: the sizes of the tensors differ",
    "a worker died with Segmentation fault today",
    "Resuming from the state found on disk",
    "Training complete for all of the folds",
    "Starting validation on the second held set",
    "Evaluating the model on all of it",
    "Start inference on all of the images",
    "Now evaluate on all of the images",
    "Exception ignored in the worker of the loader",
    "These are the best results so far",
    "The run has the following arguments today",
    "Epoch Loss Accuracy Precision Recall",
    "Class Images Instances P R mAP50",
    "the loss of this pass is nan",
    "Now in epoch3 of the second stage",
    "Namespace(a, b, c, d, e, f)",
]


def lines_of(text, known=None):
    """With `known`, as in a log that has already shown all the shapes that are always read."""
    prose = known and ProseFilter(known)
    if prose:
        prose.cut(pa.array([b"%d" % n for n in range(MAX_OTHER_KINDS)], pa.large_binary()))
    return LineBlock(text.encode(), 1, prose)


def meanings(lines):
    wordings = [read_wording(lines.shapes[at]) for at in lines.shape_ids]
    return [
        (it.event, heading_of(it.text), it.measures and it.text, it.prefix.stamp) for it in wordings
    ]


def test_masking_changes_no_lines_meaning(monkeypatch):
    samples = [line for _, text, _ in SAMPLES.values() for line in text.splitlines()]
    text = "".join(f"{prefix}{line}\n" for prefix in PREFIXES for line in SENTENCES + samples)
    masked = meanings(lines_of(text, SourceInfo("")))
    monkeypatch.setattr(block, "mask_ids", lambda lines: None)
    assert masked == meanings(lines_of(text))


@pytest.mark.parametrize("prefix", PREFIXES)
def test_lines_that_differ_only_in_ids_share_a_shape(prefix):
    chance = random.Random(0)
    ids = [
        f"{uuid.UUID(bytes=chance.randbytes(16))} is /data/{chance.randbytes(16).hex()}.jpg, 3 ms"
        for _ in range(100)
    ]
    assert len(lines_of("".join(f"{prefix}{line}\n" for line in ids)).shapes) == 1


@pytest.mark.parametrize(
    "words",
    [
        ["red ", "kettle ", "harbour, ", "of ", "quiet. ", "fog "],
        ["über ", "Straße ", "läuft ", "город ", "мост, ", "река "],
        ["今天", "天气", "很好", "我们", "公园。", "散步"],
    ],
)
def test_free_text_is_skipped_wherever_the_log_is_cut(words):
    chance = random.Random(0)
    text = "".join(
        f"{STAMP} INFO {''.join(chance.choices(words, k=9))}{at} {words[0]}\n"
        + f"{STAMP} INFO the flux stands at 0.{at}\n" * (at % 500 == 1)
        + f"{STAMP} INFO after {at} steps the mean loss is 0.{at}\n" * (at in (1_401, 1_402, 1_403))
        for at in range(1_500)
    )
    for found in read(text), read(text, [70_000, 90_000, 110_000]):
        assert [0.1401, 0.1402, 0.1403] in found.curves.values()
        lines = found.parsed.reading.lines
        assert [it.count for it in lines if "flux" in it.template.text] == [3]
        assert OTHERS_LEFT_OUT in str(found.parsed.info.notes)
    assert len(lines_of(text, SourceInfo("")).shapes) == 2


def test_numbers_that_look_like_hexadecimal_stay_numbers():
    found = read("step 1 loss 1.2345678e-05 lr 12345678e2\nstep 2 loss 1.23456789e02 lr 1e10\n")
    assert found.curves["train step loss"] == [1.2345678e-05, 123.456789]
    assert found.curves["train step lr"] == [12345678e2, 1e10]


def test_a_masked_entry_keeps_its_real_text():
    note, commit = "a short run on the small set", "3fa4b2c19d0e"
    found = read(f"lr: 0.1\nseed: 3\nnote: {note}\ncommit: {commit}\nstep 1 loss 0.5\n")
    assert found.of_kind("config")[0].values == {
        "lr": 0.1,
        "seed": 3,
        "note": note,
        "commit": commit,
    }


def test_a_number_that_changes_beside_an_id_has_one_template():
    chance = random.Random(0)
    lines = [
        f"step {at} loss 0.{at}\nshard {chance.randbytes(16).hex()} has flux 1.{at}\n"
        for at in range(1, 9)
    ]
    (flux,) = [it for it in read("".join(lines)).parsed.reading.lines if "flux" in it.template.text]
    assert flux.count == 8
    assert [flux.template.example[slice(*it.span)] for it in flux.template.numbers] == ["1.1"]
