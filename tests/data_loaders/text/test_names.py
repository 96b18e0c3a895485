import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.names import direction, role_of, split_of, tidy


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
    curves = read("epoch 1 test_loss 0.5 val_loss 0.25, Test Loss 0.75\n").curves
    assert curves == {
        "eval epoch loss": [0.25],
        "eval epoch test_loss": [0.5],
        "eval epoch test_loss_2": [0.75],
    }


@pytest.mark.parametrize(
    ("better", "keys"),
    [
        (1, "val_mcc auprc pr_auc HIT@10 ndcg@20 mrr macro_f1 valf1 kappa spearman cider top_5"),
        (-1, "dice_loss top1_error niqe lpips eer log_loss fid_score val_rmse"),
        (0, "loss_scale auc_std reader_cost lr r trap"),
    ],
)
def test_directions(better, keys):
    assert {key: direction(key) for key in keys.split()} == dict.fromkeys(keys.split(), better)


@pytest.mark.parametrize("key", ["valf1", "ValAUC", "testauc", "validloss", "meanValAcc", "devacc"])
def test_a_split_word_may_be_glued_to_the_metric(key):
    assert split_of(key) == "eval"


@pytest.mark.parametrize("key", ["valueloss", "tripletloss", "trap", "Value", "DeviceLoss"])
def test_a_word_that_only_starts_like_a_split_names_none(key):
    assert split_of(key) is None


@pytest.mark.parametrize(
    ("key", "way"),
    [("val_dice_coef", 1), ("Pearson coefficient", 1), ("loss_coef", 0), ("reward_coeff", 0)],
)
def test_a_coefficient_is_a_score_or_a_weight(key, way):
    assert direction(key) == way
