import pytest

from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.names import SeriesNamer, role_of, tidy


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("loss", ("loss", "train", "step")),
        ("train/loss", ("loss", "train", "step")),
        ("Loss/val", ("loss", "eval", "step")),
        ("val_loss", ("loss", "eval", "step")),
        ("Training Loss", ("loss", "train", "step")),
        ("train_loss_epoch", ("loss", "train", "epoch")),
        ("epoch_loss", ("loss", "train", "epoch")),
        ("test-auc", ("auc", "eval", "step")),
        ("ValAcc", ("accuracy", "eval", "step")),
        ("avg_reader_cost", ("reader_cost", "train", "step")),
        ("epoch time", ("epoch_time", "train", "epoch")),
        ("metrics/mAP50(B)", ("map50_b", "train", "step")),
    ],
)
def test_spellings_share_a_name(key, expected):
    assert tidy(key) == expected


@pytest.mark.parametrize(
    ("key", "role"),
    [
        ("_step", "step"),
        ("trainer/global_step", "step"),
        ("Epoch", "epoch"),
        ("rank_id", "rank"),
        ("valid_best_loss", "bookkeeping"),
        ("eta_seconds", "bookkeeping"),
        ("beta", None),
        ("loss_step", None),
    ],
)
def test_roles(key, role):
    assert role_of(key) == role


def test_two_keys_never_share_a_series():
    namer = SeriesNamer(Limits())
    keys = ["val_loss", "test_loss", "Test Loss", "val_loss"]
    assert [namer.name(key).name for key in keys] == ["loss", "test_loss", "test_loss_2", "loss"]


def test_too_many_series_are_refused():
    namer = SeriesNamer(Limits(series=1))
    namer.name("a")
    with pytest.raises(LoadError, match="limit of 1 series"):
        namer.name("b")
