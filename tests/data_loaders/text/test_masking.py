import random
import uuid

import pytest

from tests.data_loaders.text.frameworks import SAMPLES
from tests.data_loaders.text.reading import read
from wattline.data_loaders.mapping.words import heading_of
from wattline.data_loaders.text import block
from wattline.data_loaders.text.block import LineBlock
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


def shapes_of(lines):
    return LineBlock("".join(f"{line}\n" for line in lines).encode(), 1).shapes


def meanings(text):
    lines = LineBlock(text.encode(), 1)
    wordings = [read_wording(lines.shapes[at]) for at in lines.shape_ids]
    return [
        (it.event, heading_of(it.text), len(it.numbers), it.prefix.stamp, it.prefix.end)
        for it in wordings
    ]


def test_masking_changes_no_lines_meaning(monkeypatch):
    samples = [line for _, text, _ in SAMPLES.values() for line in text.splitlines()]
    text = "".join(f"{prefix}{line}\n" for prefix in PREFIXES for line in SENTENCES + samples)
    masked = meanings(text)
    monkeypatch.setattr(block, "mask_ids", lambda lines: None)
    monkeypatch.setattr(block, "mask_sentences", lambda lines: None)
    assert masked == meanings(text)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_lines_that_differ_only_in_ids_or_in_plain_words_share_a_shape(prefix):
    chance = random.Random(0)
    ids = [
        f"{uuid.UUID(bytes=chance.randbytes(16))} is /data/{chance.randbytes(16).hex()}.jpg, 3 ms"
        for _ in range(100)
    ]
    words = ["red", "kettle", "harbour", "of", "(quiet)", "/data/n01/cat_12.jpg", "resnet50"]
    sentences = [" ".join(["a", *chance.choices(words, k=8)]) for _ in range(100)]
    assert len(shapes_of(prefix + line for line in ids + sentences)) == 2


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
