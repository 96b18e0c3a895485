import random
import struct

import numpy as np
import pandas as pd
import pytest

from tests.data_loaders.loading import load
from wattline.data_loaders.formats import tfrecords
from wattline.data_loaders.formats.tfrecords import checksum, plain_scalars


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return bytes([number << 3 | 2]) + varint(len(payload)) + payload


def record(event):
    length = struct.pack("<Q", len(event))
    return length + checksum(length) + event + checksum(event)


def value_forms(value):
    single, metadata = struct.pack("<f", value), field(9, field(1, field(1, b"scalars")))
    return [
        b"\x15" + single,
        field(8, b"\x08\x01\x12\x00" + field(4, single)) + metadata,
        field(8, b"\x08\x01\x12\x00" + field(5, single)),
        field(8, b"\x08\x01" + field(5, single)) + metadata,
        field(8, b"\x08\x02" + field(6, struct.pack("<d", value))),
        field(8, b"\x08\x03\x12\x00" + field(4, single)),  # a whole number, which is no curve
        field(4, single * 50),  # an image
    ]


def mixed_events(count):
    chance = random.Random(0)
    tags = [b"loss", b"val/auc", b"epoch_loss", b"hp_metric", b"long " * 30]
    for _ in range(count):
        step = chance.choice([0, 1, 127, 128, 2**20, 2**49 - 1, 2**49, 2**64 - 1])
        values = [
            field(1, field(1, chance.choice(tags)) + chance.choice(value_forms(chance.random())))
            for _ in range(chance.choice([1, 1, 1, 2]))
        ]
        time = b"\x09" + struct.pack("<d", chance.choice([1.7e9 + chance.random(), 0, 1e12]))
        yield time + (b"\x10" + varint(step)) * bool(step) + field(5, b"".join(values))


def test_events_read_in_bulk_give_what_they_give_singly(monkeypatch):
    data = b"".join(map(record, mixed_events(3_000)))
    counts = []

    def counted(data, starts, ends):
        found = plain_scalars(data, starts, ends)
        counts.append(len(found.events))
        return found

    monkeypatch.setattr(tfrecords, "plain_scalars", counted)
    in_bulk = load(data)
    monkeypatch.setattr(tfrecords, "plain_scalars", lambda d, a, b: plain_scalars(d, a[:0], b[:0]))
    pd.testing.assert_frame_equal(in_bulk.metrics, load(data).metrics)
    assert sum(counts) > 500


@pytest.mark.parametrize("form", range(4))
def test_the_scalars_of_pytorch_and_tensorflow_are_plain(form):
    summary = field(1, field(1, b"loss") + value_forms(0.25)[form])
    event = b"\x09" + struct.pack("<d", 5.5) + b"\x10" + varint(300) + field(5, summary)
    found = plain_scalars(event + bytes(4), np.array([0]), np.array([len(event)]))
    assert (found.tags, *found.value, *found.time_s, *found.step) == ([b"loss"], 0.25, 5.5, 300)


def test_hparams_are_a_configuration():
    values = {
        b"optim/lr": b"\x11" + struct.pack("<d", 0.5),
        b"layers": b"\x11" + struct.pack("<d", 0),
        b"name": field(3, b"small"),
        b"amp": b"\x20\x00",
        b"seed": b"\x08\x00",
    }
    start = b"".join(field(1, field(1, key) + field(2, it)) for key, it in values.items())
    value = field(1, b"_hparams_/session_start_info") + field(
        9, field(1, field(2, field(3, start)))
    )
    (fact,) = load(record(field(5, field(1, value)))).facts
    wanted = {"optim.lr": 0.5, "layers": 0, "name": "small", "amp": False, "seed": None}
    assert repr(fact.values) == repr(wanted)


def test_a_record_that_claims_any_length_only_cuts_the_file_off():
    length = struct.pack("<Q", 2**64 - 1)
    whole = b"".join(map(record, mixed_events(50)))
    found = load(whole + length + checksum(length) + bytes(100_000))
    assert (len(found.metrics), found.info.skipped_lines) == (len(load(whole).metrics), 1)
