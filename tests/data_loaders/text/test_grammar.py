import math

import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.errors import LoadError

HOME_MADE = {
    "Epoch [3/10], Step [100/600], Loss: 0.3": {"train step loss": [0.3]},
    "step 4 loss=-7.5e-05": {"train step loss": [-7.5e-05]},
    "[1/5][50/900]\tLoss_D: 0.25\tD(G(z)): 0.5 / 0.1": {
        "train step loss_d": [0.25],
        "train step d_g_z": [0.5],
    },
    "Epoch: [0][ 10/391]\tLoss 2.5 (2.75)\tAcc@1  10.5 (  9.0)": {
        "train step loss": [2.5],
        "train step acc@1": [10.5],
    },
    "Epoch 1 | Train Loss: 0.5 Acc: 80.5% | Val Loss: 0.75 Acc: 70.5% | lr 0.01": {
        "train epoch loss": [0.5],
        "train epoch accuracy": [80.5],
        "eval epoch loss": [0.75],
        "eval epoch accuracy": [70.5],
        "train epoch lr": [0.01],
    },
    "Loss: 1.5 | Acc: 30.5% (61/200) 2/391": {
        "train step loss": [1.5],
        "train step accuracy": [30.5],
    },
    "[Val] Epoch 1 mAP@0.5:0.95 0.25": {"eval epoch map@0.5:0.95": [0.25]},
    "EPOCH 1:\nLOSS train 1.5 valid 0.75": {"train epoch loss": [1.5], "eval epoch loss": [0.75]},
    "step\N{NO-BREAK SPACE}1 loss:\N{NO-BREAK SPACE}0.5": {"train step loss": [0.5]},
    "Cost after iteration 100: 0.5": {"train step cost": [0.5]},
    "step 1 loss tensor(0.5, device='cuda:0', grad_fn=<MeanBackward0>)": {"train step loss": [0.5]},
    "Step: 1,000 Loss: 0,5 Tokens: 1.5M GPU Mem: 3.5 GB tok/s: 12,345": {
        "train step loss": [0.5],
        "train step tokens": [1.5e6],
        "train step gpu_mem_gb": [3.5],
        "train step tok_s": [12345],
    },
    "iter 2: loss inf, ETA: 0:10:00, best loss: 0.25": {"train step loss": [math.inf]},
    "\x1b[32mepoch=1\x1b[0m split=val top1=0.5 top5=0.75": {
        "eval epoch top1": [0.5],
        "eval epoch top5": [0.75],
    },
    "第1轮 训练损失: 0.5 验证准确率: 0.75": {
        "train epoch loss": [0.5],
        "eval epoch accuracy": [0.75],
    },
    "Epoch\tTraining Loss\tValidation Loss\tF1\n1\tNo log\t0.5\t0.25\n2\t0.75\t0.375\t0.625": {
        "train epoch loss": [0.75],
        "eval epoch loss": [0.5, 0.375],
        "eval epoch f1": [0.25, 0.625],
    },
    "Epoch 1\nloss: 2.5  [ 64/6000]\nTest Error: \n Accuracy: 45.5%, Avg loss: 2.25": {
        "train step loss": [2.5],
        "eval epoch accuracy": [45.5],
        "eval epoch loss": [2.25],
    },
    "Testing samples: 1000\nDevice: cuda\nModel: mlp\nmse: 0.5\nmse: 0.25": {
        "train step mse": [0.5, 0.25]
    },
    "Epoch 1/30 0:00:12 data loading time: 0.5, loss: 0.25": {
        "train epoch data_loading_time": [0.5],
        "train epoch loss": [0.25],
    },
    "Epoch: 001, Loss: 1.5, Train: 0.25, Val: 0.125": {
        "train epoch loss": [1.5],
        "train epoch metric": [0.25],
        "eval epoch metric": [0.125],
    },
    "Epoch 1 | Loss | train: 0.5 | val: 0.75": {
        "train epoch loss": [0.5],
        "eval epoch loss": [0.75],
    },
    "epoch 1, test_loss=0.5, accuracy=0.75": {
        "eval epoch loss": [0.5],
        "eval epoch accuracy": [0.75],
    },
    "epoch 1, val_acc=0.5, acc=0.75": {
        "eval epoch accuracy": [0.5],
        "train epoch accuracy": [0.75],
    },
    "Eval : 3  Loss: 0.5": {"eval epoch loss": [0.5]},
    "3 epoch, loss 0.5": {"train epoch loss": [0.5]},
    "epoch: 0, batch_id: 9, loss is: [0.5]": {"train step loss": [0.5]},
    "pass num : 0, batch_id: 9, loss: 0.5": {"train step loss": [0.5]},
    "At iteration 9, Expected Loss:: 0.5": {"train step expected_loss": [0.5]},
    "Epoch: [2][0/9] Elapsed 0m 1s (remain 1m 40s) Loss: 0.5(0.75)": {"train step loss": [0.5]},
    "mAP(0.50, 11point) = 45.5%": {"eval epoch map_0.50_11point": [45.5]},
    "Epoch 1 loss 0.25\nmIoU 0.5\nPixel Accuracy: 0.75": {
        "train epoch loss": [0.25],
        "eval epoch miou": [0.5],
        "eval epoch pixel_accuracy": [0.75],
    },
    "NMSE 0.5\nPSNR: 30.5": {"train step nmse": [0.5], "eval epoch psnr": [30.5]},
    "[5]\tvalid_0's l2: 0.5": {"eval step l2": [0.5]},
    "epoch: 0, batch_id: 9, auc:0.5, loss:[0.6251], loss: 0.625": {
        "train step auc": [0.5],
        "train step loss": [0.6251],
    },
    "0 val 10.5\n0 train 10.25": {"eval step loss": [10.5], "train step loss": [10.25]},
    "step:5/9 train_loss:3.5 train_time:900ms step_avg:180.5ms": {
        "train step loss": [3.5],
        "train step step_avg_ms": [180.5],
    },
    "[07/23 17:55:58 d2.evaluation.testing]: copypaste: AP,AP50\n"
    "[07/23 17:55:58 d2.evaluation.testing]: copypaste: 20.5,40.5": {
        "eval epoch ap": [20.5],
        "eval epoch ap50": [40.5],
    },
}


@pytest.mark.parametrize("text", HOME_MADE)
def test_home_made_lines(text):
    assert read(text + "\n").curves == HOME_MADE[text]


@pytest.mark.parametrize(
    "text",
    [
        "Best val loss: 0.25",
        "Best epoch: 3, val loss: 0.25",
        "Epoch 3: val_loss improved from 0.5 to 0.25, saving model to m.h5",
        "Validation loss decreased (0.5 --> 0.25).",
        "Resumed at step 9 (best_val_loss=0.25)",
        "Best results at epoch 3:\naccuracy: 0.5\nloss: 0.25",
        "Stopping. Best iteration:\n[3]\ttest-auc:0.75",
        "loss_weight: 1.0",
        "optimizer: adam\nlr: 0.1\naux_loss: 0.4",
        "  (loss): FocalLoss(gamma=2.0)",
        "python train.py --loss 0.5 --epoch 3",
        "f001: 248\nf002: 17",
        "Total time: 22.5",
        "Max mAP: 0.5",
        "Min val loss: 0.5",
    ],
)
def test_recaps_and_settings_are_no_curves(text):
    assert read(f"step 1 reward 7.5\n{text}\n").curves == {"train step reward": [7.5]}


def test_nan_is_a_point():
    first, second = read("Loss: nan\nLoss: 0.5\n").curves["train step loss"]
    assert math.isnan(first)
    assert second == 0.5


@pytest.mark.parametrize(
    "line",
    ["[rank{}]:step 1 loss 0.5", "[{}] Epoch: 1 [1/9] loss 0.2", "step 1, rank: {}, loss 0.7"],
)
def test_ranks_are_told_apart(line):
    text = "".join(line.format(rank) + "\n" for rank in (1, 0))
    assert read(text).column("rank") == {"train step loss": [1, 0]}


def test_a_bar_gives_one_point_a_step():
    draws = [(1, 0.9), (1, 0.8), (2, 0.8), (2, 0.8)]
    line = "".join(f"\r{50 * n}%|#| {n}/2 [00:01<00:01, 1.0it/s, loss={v}]" for n, v in draws)
    result = read(line + "\n")
    assert result.curves == {"train step loss": [0.9, 0.8]}
    assert result.metrics.line.tolist() == [1, 1]


def test_text_with_nothing_to_show_is_refused_with_its_first_lines():
    with pytest.raises(LoadError, match="no metric") as refusal:
        read("Dear all,\n\nlunch is at 12.\n")
    assert refusal.value.preview.rows == [["Dear all,"], ["lunch is at 12."]]


def test_the_preview_shows_metric_lines():
    result = read("hello\n" + "".join(f"step {n} loss 0.5\n" for n in range(20)))
    assert result.info.preview.rows == [[f"step {n} loss 0.5"] for n in range(8)]


def test_a_simulated_log_says_so():
    assert read("wattline: simulated\nstep 1 loss 0.5\n").info.simulated
    assert not read("step 1 loss 0.5\n").info.simulated


@pytest.mark.parametrize(
    ("tail", "points"),
    [
        ("step 3 loss 0.125 lr 0.010", 3),
        ("step 3 loss 0.125 lr 0.0", 2),
        ("step 3 loss 0.1", 2),
        ("step 3 lo", 2),
    ],
)
def test_a_cut_off_last_line_is_skipped_and_counted(tail, points):
    result = read(f"step 1 loss 0.500 lr 0.010\nstep 2 loss 0.250 lr 0.010\n{tail}")
    assert len(result.curves["train step loss"]) == points
    assert result.info.skipped_lines == 3 - points


def test_redraws_on_lines_of_their_own_give_one_result():
    """The recorder writes each redraw as a line."""
    draws = ["1/2 ━━ 1s 9ms/step - loss: 0.9", "2/2 ━━ 0s 9ms/step - loss: 0.5"]
    lines = [
        *("Epoch 1/2", *draws, "2/2 ━━ 1s 9ms/step - loss: 0.5"),
        *("Epoch 2/2", *draws, "2/2 ━━ 1s 9ms/step - loss: 0.5 - val_loss: 0.75"),
    ]
    result = read("\n".join(lines) + "\n")
    assert result.curves == {"train epoch loss": [0.5, 0.5], "eval epoch loss": [0.75]}
