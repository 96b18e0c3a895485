import pytest

import wattline
from tests.data_loaders.fixtures import START_S, tf_record, tfevents
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.formats.tfrecords import checksum


def test_the_checksum_is_masked_crc32c():
    crc = 0xE3069283  # the check value of CRC-32C
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
    assert checksum(b"123456789") == masked.to_bytes(4, "little")


def test_plain_values_and_tensors_are_both_scalars():
    found = load(tfevents(2))
    rows = found.metrics[["value", "step", "time_s"]].to_numpy().tolist()
    assert rows == [[1, 0, START_S], [0.5, 1, START_S + 1]]


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("fit/validation/events.out.tfevents.1", b""),
        ("events.out.tfevents.1", tf_record("evaluation_loss_vs_iterations", 0.5, 90)),
    ],
    ids=["by its folder", "by its tags"],
)
def test_a_keras_validation_file_is_known_and_counts_epochs(path, more):
    found = load(tf_record("epoch_loss", 0.5, 3, as_tensor=True) + more, path=path)
    rows = found.metrics[["name", "split", "per", "epoch"]].to_numpy().tolist()
    assert rows == [["loss", "eval", "epoch", 3]]


def test_a_damaged_or_cut_off_record_is_skipped_and_counted():
    data = bytearray(tfevents(3)[:-2])
    data[20] ^= 1
    found = load(bytes(data))
    assert (found.metrics["step"].tolist(), found.info.skipped_lines) == ([1], 2)


def test_a_file_with_no_scalars_is_refused():
    with pytest.raises(LoadError, match="no scalars"):
        load(tf_record("hp_metric", -1, 0))


@pytest.mark.parametrize(
    ("folder", "host", "tag", "name", "split"),
    [
        ("Mar01_10-00-00_test-rig", "test-rig", "loss", "loss", "train"),
        ("Mar01_10-00-00_dev", "dev", "loss", "loss", "train"),
        ("run1_eval-box", "eval-box", "loss", "loss", "train"),
        ("Mar01_10-00-00_node1_val", "node1", "loss", "loss", "eval"),
        ("loss_val", "node1", "loss", "loss", "eval"),
        ("losses_gen", "node1", "losses", "losses_gen", "train"),
        ("test_metrics_auc", "node1", "test/metrics", "auc", "eval"),
    ],
)
def test_a_folder_names_the_split_and_the_curve(folder, host, tag, name, split):
    found = load(tf_record(tag, 0.5, 3), path=f"{folder}/events.out.tfevents.1.{host}.2.0")
    assert found.metrics[["name", "split"]].to_numpy().tolist() == [[name, split]]


def test_an_evaluations_runtime_gives_an_estimated_band_and_no_curve(tmp_path):
    records = []
    for start in (0, 30):  # a record's time is its step, in seconds
        records += [tf_record("train/loss", 0.5, start + step) for step in range(21)]
        records += [
            tf_record("eval/loss", 0.5, start + 29),
            tf_record("eval/runtime", 8, start + 29),
        ]
    (tmp_path / "events.out.tfevents.1").write_bytes(b"".join(records))
    run = wattline.read(tmp_path)
    assert [it["name"] for it in run.report["series"]] == ["loss", "loss"]
    assert run.report["evaluations"] == 2
    evaluations = run.phases[run.phases["name"] == "eval"]
    assert evaluations[["elapsed_s", "seconds"]].to_numpy().tolist() == [[21, 8], [51, 8]]
