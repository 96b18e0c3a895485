"""Guesses that need several epochs of a log to be made."""

import pytest

from tests.data_loaders.text.reading import read

EPOCHS = (1, 2, 3, 4)
TENTHS = [0.1, 0.2, 0.3, 0.4]


def each(lines):
    """`N` stands for the epoch."""
    return "".join(lines.replace("N", str(n)) + "\n" for n in EPOCHS)


@pytest.mark.parametrize(
    ("lines", "curve"),
    [
        ("Loss after N epochs: 0.N", "train epoch loss"),
        ("Epoch N\nTraining loss of the epoch: 0.N", "train epoch loss_of_the"),
        ("Epoch N: 0.N loss, 0.75 accuracy", "train epoch loss"),
        ("Epoch N loss 2.5\nMean val loss of 20 batches: 0.N", "eval epoch loss"),
        ("Epoch N loss 2.5\nval recall (t=0.5): 0.N", "eval epoch recall_t_0.5"),
        ("100%|##| 8/8 [00:01<00:00, 8.0it/s]Epoch N loss 0.N", "train epoch loss"),
        ("Epoch N\nval IoU of class 3: 0.N\nval IoU of class 4: 0.5", "eval epoch iou_class_3"),
        (
            "Epoch N\nVal horizon 5min: mae 0.N\nVal horizon 9min: mae 0.5",
            "eval epoch mae_horizon_5",
        ),
        ("epoch: {N/9}, loss : {0.N}", "train epoch loss"),
        ("[N/9][31/32] Loss_D: 0.N Loss_G: 7.5", "train epoch loss_d"),
        ("epoch/iter: N/N00  total_loss: 0.N", "train step total_loss"),
        ("Epoch N\nValidation Dice Coeff: 0.N", "eval epoch dice_coeff"),
        ("epoch: N, dice: 0.N", "eval epoch dice"),
        ("Epoch N avg reward 0.N", "train epoch avg_reward"),
        ("Epoch N Avg Loss: 2.5, Avg BLEU: 0.N\nEpoch N val BLEU: 0.5", "train epoch avg_bleu"),
        ("[Epoch N] Train-acc: 0.5, loss: 2.5 | Val-acc: 0.5, loss: 0.N", "eval epoch loss"),
        ("INFO - 2020/03/17 01:0N:00 - 0:0N:00 - loss: 0.N epoch: N", "train epoch loss"),
        ("Epoch  Train Loss   Val Recall Val Loss\nN  2.5  0.N  3.5", "eval epoch recall"),
        ("Epoch N k-means: nmi = 0.N", "eval epoch nmi"),
        ("Epoch N, TLOSS 2.5, VEER 0.N", "eval epoch eer"),
        ("Epoch N loss 2.5 maxF1 0.5 MAE 0.N", "eval epoch mae"),
        ("Epoch N loss 2.5\nerrD0: 0.N errD1: 7.N", "train epoch errd0"),
        ("Epoch N loss 2.5\nVal recall: 0.N-0.5-0.75", "eval epoch recall_1"),
        ("Epoch N loss 2.5\nEpoch N took 3s\nAverages: G: 0.N", "train epoch g"),
        ("[Epoka N] loss: 2.5\n[Epoka N] val auc: 0.N", "eval epoch auc"),
        ("Epoch N loss 2.5\nmIoU: 0.75\noverlap: 0.N", "eval epoch overlap"),
        (
            "Epoch N\nEvaluation results:\nLoss: 7.N\nEpoch N done | Avg loss: 0.N",
            "train epoch loss",
        ),
    ],
)
def test_a_curve_is_found_at_its_epochs(lines, curve):
    found = read(each(lines))
    assert found.curves.get(curve) == TENTHS, found.curves
    assert found.column("epoch")[curve] == list(EPOCHS)


def test_the_last_epochs_lines_after_an_early_stop_are_points():
    text = each("Epoch N loss 0.N\nval auc 0.N").replace(
        "val auc 0.4", "Early stopping\nval auc 0.4"
    )
    assert read(text).curves["eval epoch auc"] == TENTHS


@pytest.mark.parametrize("times", [1, 2])
def test_a_second_evaluation_of_the_last_epoch_is_a_result(times):
    found = read(each("epoch N loss 0.N\nEpoch: N MRR: 0.N") + "Epoch: 0 MRR: 0.75\n" * times)
    assert found.curves["eval epoch mrr"] == TENTHS
    assert found.curves["eval epoch final_mrr"] == [0.75] * times


def test_a_score_above_its_epochs_loss_is_of_that_epoch():
    found = read(each("[Metrics] AUC: 0.N\nTrain loss @epoch N: 2.5"))
    assert found.column("epoch")["eval epoch auc"] == list(EPOCHS)


def test_a_marked_row_of_a_printed_table_is_read():
    text = "Epoch | Loss | ValAcc\n" + each("  N | 2.5 | 0.N").replace("0.3", "0.3  ← best")
    assert read(text).curves["eval epoch accuracy"] == TENTHS


def test_a_whole_number_that_goes_up_and_down_is_a_curve_and_no_step():
    lengths = [90, 14, 55, 21, 73, 8, 64, 30, 47, 12]
    text = "".join(f"Episode {n}, steps: {it}, reward: 1.5\n" for n, it in enumerate(lengths))
    found = read(text)
    assert found.curves["train step steps"] == lengths
    assert found.column("step")["train step reward"] == list(range(10))


def test_a_score_with_an_unknown_name_is_better_the_way_it_goes():
    found = read(each("Epoch N loss 2.5\nTest epoch N\nave: 0.N"))
    assert [it.direction for it in found.parsed.reading.curves] == [-1, 1]
