"""Other people's ways of writing a log, each with the curves that a reader would see in it."""

import json

import pytest

from tests.data_loaders.loading import load
from tests.data_loaders.text.reading import read
from wattline.data_loaders.errors import LoadError

TRAIN = {"train epoch loss": [0.5]}
AUC = {**TRAIN, "eval epoch auc": [0.75]}
STEP = {"train step loss": [0.5]}

SENTENCES = {
    "Epoch 1 is over and the mean training loss was 0.5": TRAIN,
    "Train loss @epoch 1: 0.5": TRAIN,
    "Trial:3 | Epoch:1 | loss:0.5": TRAIN,
    "Epoch 1: the loss so far: 0.5": TRAIN,
    "After 1 epochs, the loss is 0.5": TRAIN,
    "Epoch 1 loss 0.5\nThe model achieved a validation AUC of 0.75": AUC,
    "Epoch 1 loss 0.5\nThe AUC on the validation set is 0.75": AUC,
    "Epoch 1 loss 0.5\nvalidation AUC reached 0.75": AUC,
    "Epoch 1 loss 0.5\nSaving checkpoint, val_auc: 0.75": AUC,
    "Epoch 1 | early stopping counter 0 | loss 0.5 | val auc 0.75": AUC,
    "Epoch 1 | best so far 0.9 | train_loss 0.5": TRAIN,
    "Epoch 1 (best epoch: 1) loss 0.5 val_auc 0.75": AUC,
    "Epoch 1 loss 0.5 val_auc 0.75\nSaving checkpoint, val_auc: 0.8": AUC,
    "Saving the model, AUC 0.8\nEpoch 1 loss 0.5 val_auc 0.75": AUC,
    "Epoch 1 loss 0.5 val_auc 0.75 | best epoch 1, val_auc 0.8": AUC,
}
SPLITS = {
    "epoch 1 TrainLoss=0.5 ValAcc=0.25 ROC-AUC=0.75": {**AUC, "eval epoch accuracy": [0.25]},
    "epoch 1 trainloss 0.5 testAUC 0.75": AUC,
    "epoch 1 loss 0.5, AUC 0.75 (val)": AUC,
    "epoch 1 loss 0.5\nAUC: 0.75 on the test set": AUC,
    "Epoch 1 loss 0.5\n[Metrics] AUC: 0.75": AUC,
    "Epoch 1 loss 0.5\nTest results\nEpoch 1 loss 0.25\nEpoch 1 acc 0.75\nEpoch 2 loss 0.4": {
        "train epoch loss": [0.5, 0.4],
        "eval epoch loss": [0.25],
        "eval epoch accuracy": [0.75],
    },
    "Validation results:\nAUC: 0.75\nEpoch 2 loss 0.5": {**TRAIN, "eval epoch auc": [0.75]},
    "Epoch 1 train loss 0.5\nValidation results:\n-----\nEpoch 1 loss 0.25": {
        **TRAIN,
        "eval epoch loss": [0.25],
    },
    "Evaluating...\nEpoch 1 loss 0.5": TRAIN,
    "Epoch 1\nTrain loss: 0.5\nAUC: 0.875\nVal loss: 0.25\nAUC: 0.75": {
        **AUC,
        "train epoch auc": [0.875],
        "eval epoch loss": [0.25],
    },
    "Epoch 1 loss 0.5\nValidation Set9\n\t # auc: 0.75\n\t # odd: 0.25": {
        **AUC,
        "eval epoch odd": [0.25],
    },
    "Epoch 1 loss 0.5\nevaluate:dev\nAUC: 0.75\nevaluate:test\nreading the rows\nAUC: 0.25": {
        **AUC,
        "eval epoch test_auc": [0.25],
    },
    "[NEW BEST] Epoch 1 loss 0.5 val_auc 0.75": AUC,
    "test-node-3 | step 1 loss 0.5": STEP,
    "[gpu-dev] step 1 loss 0.5": STEP,
    "user-a@dev-box step 1 loss 0.5": STEP,
    "Feb 17 09:12:04 dev python[99]: step 1 loss 0.5": STEP,
    "eval.py:12 step 1 loss 0.5": STEP,
    "C:\\test\\run: step 1 loss 0.5": STEP,
    "[Dev-Set] step 1 loss 0.5": {"eval step loss": [0.5]},
    "[1]\t/data/dev/x.train's auc: 0.5\tdata/valid.csv's auc: 0.75": {
        "train step auc": [0.5],
        "eval step auc": [0.75],
    },
}
ONE_CURVE = {
    "step 900 loss 0.5\nstep 1.5k loss 0.25\nstep 2e+06 loss 1": {
        "train step loss": [0.5, 0.25, 1]
    },
    "epoch 1 val_f1 0\nepoch 2 val_f1 0.5": {"eval epoch f1": [0, 0.5]},
    "step 1 loss 0.5 time 900ms\nstep 2 loss 0.5 time 1.5s": {
        "train step loss": [0.5, 0.5],
        "train step time_ms": [900, 1500],
    },
    "Validation:\ncat: IoU 0.25\ndog: IoU 0.75\nmean: IoU 0.5": {
        "eval epoch iou_cat": [0.25],
        "eval epoch iou_dog": [0.75],
        "eval epoch iou": [0.5],
    },
    "Epoch 1 class 0 val_acc 0.25\nEpoch 1 class 1 val_acc 0.75\nEpoch 1 val_acc 0.5": {
        "eval epoch accuracy_class_0": [0.25],
        "eval epoch accuracy_class_1": [0.75],
        "eval epoch accuracy": [0.5],
    },
    "Test:\nclass 0: #TP=9, IoU=0.25\nclass 1: #TP=8, IoU=0.75": {
        "eval epoch iou_class_0": [0.25],
        "eval epoch iou_class_1": [0.75],
    },
    "[monitor] ep001 loss=0.5\n[monitor] ep002 loss=0.25": {"train epoch loss": [0.5, 0.25]},
    "Test:\ncut@5: size=2.5 F1=0.25\ncut@10: size=3.5 F1=0.75": {
        "eval epoch size_cut@5": [2.5],
        "eval epoch f1_cut@5": [0.25],
        "eval epoch size_cut@10": [3.5],
        "eval epoch f1_cut@10": [0.75],
    },
    "| # Epoch | Val_loss | AUROC |\n| epoch 1 | 0.5 | 0.75 |": {
        "eval epoch loss": [0.5],
        "eval epoch auc": [0.75],
    },
    "100% 9/9 [00:08<00:00, 3.90it/s]{'mrr': 0.25}": {"eval step mrr": [0.25]},
    "Epoch 1 loss 0.5\nVal IoU: [0.25, 0.75]": {
        **TRAIN,
        "eval epoch iou_1": [0.25],
        "eval epoch iou_2": [0.75],
    },
    "Epoch 1\nTrained 50 batches, loss 0.75\nEpoch: 1\nloss 0.5": {
        **TRAIN,
        "train step loss": [0.75],
    },
    "Learning rate 0.5\nEpoch 1 loss 0.5\nLearning rate 0.25\nEpoch 2 loss 0.4": {
        "train epoch loss": [0.5, 0.4],
        "train epoch lr": [0.5, 0.25],
    },
}
NO_CURVES = {
    "[trainer.py:88] step 1 loss 0.5": STEP,
    "step 1 loss 0.5 (run.py, line 7)": STEP,
    "step 1 loss 0.5 batch_size 32 weight_decay 0.01": STEP,
    "loop.py(12): step 1 loss 0.5": STEP,
    "step=1, skipped=0, loss=0.5, mom=[(0.9, 0.95)]": STEP,
}
OTHER_FRAMEWORKS_LINES = {
    f"step 1 loss 0.5\n{line}\nstep 2 loss 0.25": {"train step loss": [0.5, 0.25]}
    for line in ("load model epoch 2", "Eval begin...")
}
BATCHES = {"train step loss": [0.5, 0.3], "eval step loss": [0.75, 0.25]}
UNDER_HEADINGS = {
    "Epoch 1 [9/9] loss 0.5\nValidating...\nEpoch 1 [1/2] loss 0.75\nEpoch 1 [2/2] loss 0.25\n"
    "Epoch 2 [1/9] loss 0.3": BATCHES,
    "batch 4/9 loss 0.5\nValidation\nbatch 1/2 loss 0.75\nbatch 2/2 loss 0.25\n"
    "batch 5/9 loss 0.3": BATCHES,
    "epoch 1 batch 90 loss 0.5\n== Test ==\nepoch 1 batch 1 loss 0.75\nepoch 1 batch 2 loss 0.25\n"
    "epoch 2 batch 1 loss 0.3": BATCHES,
    "Epoch 1 [9/9] loss 0.5\nValidating...\nEpoch 2 [1/9] loss 0.3": {
        "train step loss": [0.5, 0.3]
    },
    "Epoch 1 loss 0.5\nHeld-out results:\nAUC: 0.75": AUC,
    "Epoch 1 loss 0.5\nValidation:\nAUC: 0.75\nTraining finished.\nValidation:\nAUC: 0.8": {
        **AUC,
        "eval epoch final_auc": [0.8],
    },
    "Epoch 1 loss 0.5\nTraining finished.\nValidation:\nAUC: 0.75": AUC,
}
CLASSES = {**TRAIN, "eval epoch iou_road": [0.25], "eval epoch iou_sky": [0.75]}
OTHER_SPELLINGS = {
    "epoch 1 tr_loss 0.5 te_auc 0.75": AUC,
    "epoch `1`, loss `0.5`": TRAIN,
    "Epoch 1 loss 0.5\nval_metrics:\n  auc: 0.75": AUC,
    "Epoch 1 loss 0.5\nNow testing the model on new data\nAUC: 0.75": AUC,
    "Epoch 1 loss 0.5\nValid Loss and AUC: 0.25 0.75": {**AUC, "eval epoch loss": [0.25]},
    "Epoch 1 train/val loss: 0.5/0.25": {**TRAIN, "eval epoch loss": [0.25]},
    "Epoch 1 Loss (train/val): 0.5 / 0.25": {**TRAIN, "eval epoch loss": [0.25]},
    "Epoch 1 dev P/R/F1: 0.5/0.25/0.75": {
        "eval epoch precision": [0.5],
        "eval epoch recall": [0.25],
        "eval epoch f1": [0.75],
    },
    "Epoch 1 train/val F1: 0.5/0.25": {"train epoch f1": [0.5], "eval epoch f1": [0.25]},
    "Epoch 1 loss/f1 0.5/0.25": {**TRAIN, "eval epoch f1": [0.25]},
    "Epoch 1 loss 0.5\nVal AUC: 0.75\nLR: 0.25": {**AUC, "train epoch lr": [0.25]},
    "epoch 1 loss 0.5 aucval 0.75": AUC,
    "epoch 1 TrLoss=0.5 VaLoss=0.25": {**TRAIN, "eval epoch loss": [0.25]},
    "epoch 1 loss 0.5 te_lr 0.25": {**TRAIN, "train epoch te_lr": [0.25]},
    "[1]\ttraining's auc: 0.5\tlate's auc: 0.75": {
        "train step auc": [0.5],
        "eval step late_auc": [0.75],
    },
    "eval-01: epoch 1 step 20 loss 0.5": STEP,
    "test-node3: step 20 loss 0.5": STEP,
    "[val-2] step 20 loss 0.5": STEP,
    "job 88123 slot 3 step 1 loss 0.5": STEP,
    "[trainer:142] step 1 loss 0.5 momentum=0.9": STEP,
    "The loss for epoch 1 is 0.5, and the AUC on the test set is 0.75.": AUC,
    "Epoch 1 done; training loss came to 0.5": TRAIN,
    "[best epoch: 1] Epoch 2 train_loss=0.5": TRAIN,
    "Epoch 1 | early stopping counter 1/10 | loss 0.5": TRAIN,
    "Epoch 1 loss 0.5\nSetting learning rate to 0.25": {**TRAIN, "train epoch lr": [0.25]},
    "Epoch 1 loss 0.5\nVal IoU: 0.25 (road)\nVal IoU: 0.75 (sky)": CLASSES,
    "Epoch 1 loss 0.5\nValidation:\nroad (120): IoU 0.25\nsky (70): IoU 0.75": CLASSES,
    "Epoch 1 loss 0.5\nThe result is val AUC: 0.75": AUC,
    "Epoch 1 loss 0.5\nval_iou=0.25 class=road\nval_iou=0.75 class=sky": CLASSES,
    "| Epoch | Loss | val recall |\n| 1 | 0.5 | [0.25 0.75] |": {
        **TRAIN,
        "eval epoch recall_1": [0.25],
        "eval epoch recall_2": [0.75],
    },
}
LOGS = SENTENCES | SPLITS | ONE_CURVE | NO_CURVES | OTHER_FRAMEWORKS_LINES
LOGS |= UNDER_HEADINGS | OTHER_SPELLINGS


@pytest.mark.parametrize("text", LOGS)
def test_a_log_gives_its_curves_whole_or_line_by_line(text):
    assert read(text + "\n").curves == LOGS[text]
    assert read(text + "\n", cuts=range(9)).curves == LOGS[text]


def test_a_shortened_step_is_scaled():
    text = "step:800 ep:4 loss:0.5\nstep:1K ep:8 loss:0.5\nstep:1K ep:12 loss:0.5\n"
    assert read(text).column("step") == {"train step loss": [800, 1000, 1000]}


@pytest.mark.parametrize(
    "tag",
    [
        "[rank{}]:",
        "[GPU {}]",
        "(Rank {})",
        "worker-{} |",
        "rank={}",
        "[RANK-{}/2] INFO",
        "{}:",
        "node{}",
    ],
)
def test_a_rank_may_follow_the_stamp(tag):
    text = "".join(f"2025-01-02 10:00:00 {tag.format(n)} step 1 loss 0.5\n" for n in (0, 1))
    assert read(text).column("rank") == {"train step loss": [0, 1]}


def test_a_rule_reaches_back_once_its_framework_is_recognised():
    text = "Eval begin...\nstep 5/5 - loss: 0.5 - 8ms/step\n"
    assert read(text, cuts=[1]).curves == {"eval epoch loss": [0.5]}


def test_scores_mentioned_in_notes_are_not_drawn():
    with pytest.raises(LoadError, match="no metric"):
        read("Yesterday the small model got an accuracy of 0.91 and we were glad.\n")


def test_a_stamp_may_be_a_named_count_of_seconds():
    text = "step 1 loss 0.5 ts=1709632801.5\nstep 2 loss 0.4 ts=1709632803.5\n"
    assert read(text).column("time_s") == {"train step loss": [1709632801.5, 1709632803.5]}


def test_a_file_of_two_settings_is_a_configuration():
    assert [it.values for it in read("lr: 0.1\nseed: 1\n").facts] == [{"lr": 0.1, "seed": 1}]


def test_a_notebook_is_read_for_what_its_cells_printed():
    printed = [f"step {n} loss 0.{n}\n" for n in (1, 2, 3)]
    notebook = {"cells": [{"outputs": [{"text": printed}]}], "metadata": {"device": "cpu"}}
    assert load(json.dumps(notebook, indent=1)).curves == {"train step loss": [0.1, 0.2, 0.3]}


@pytest.mark.parametrize(
    "line",
    [
        "Epoch {n}: val_loss improved from {old} to {new}, saving model to m.h5",
        "Validation loss decreased ({old} --> {new}).",
        "Metric val_loss improved by 0.25 >= min_delta = 0.0. New best score: {new}",
        "got best test loss {new}",
    ],
)
def test_improvements_are_drawn_only_where_nothing_else_is_evaluated(line):
    values = [0.75, 0.5, 0.25]
    lines = [line.format(n=n, old=it + 0.25, new=it) + "\n" for n, it in enumerate(values, 1)]
    assert read("".join(lines)).curves == {"eval epoch best_loss": values}
    plain = [f"epoch {n} val_acc 0.{n}\n{text}" for n, text in enumerate(lines, 1)]
    assert read("".join(plain)).curves == {"eval epoch accuracy": [0.1, 0.2, 0.3]}


@pytest.mark.parametrize("note", ["last 100", "mean of 20 episodes"])
def test_a_count_in_brackets_does_not_hide_the_name_before_it(note):
    text = "".join(f"step {n} loss 0.{n}\nreward ({note}): {n}.5\n" for n in (1, 2, 3))
    assert read(text).series("reward")["value"].tolist() == [1.5, 2.5, 3.5]


def test_a_bar_may_count_with_decimals():
    text = "".join(f"{n}%|#  | {n}.00/100 [00:0{n}<01:00, 1.0it/s, loss=0.{n}]\n" for n in (1, 2))
    assert read(text).column("step") == {"train step loss": [1, 2]}


def test_a_name_may_be_the_second_cell_of_a_line():
    text = "".join(f"step {n}\nsolver | loss | 0.{n}\n" for n in (1, 2, 3))
    assert read(text).curves == {"train step loss": [0.1, 0.2, 0.3]}


@pytest.mark.parametrize(
    "message",
    [
        "/opt/env/lib/python3.11/site-packages/tool/core.py:12: UserWarning: 2 workers",
        " WARNING: 2 blocks are left",
        "^CTraceback (most recent call last):",
    ],
)
def test_a_message_that_interrupts_a_line_leaves_its_values_in_their_curves(message):
    lines = [f"step {n} loss 0.{n} val_loss 1.{n}" for n in range(1, 5)]
    lines[1] += message
    found = read("\n".join([*lines, ""]))
    assert len(found.parsed.reading.drawn) == 1
    assert found.curves["eval step loss"] == [1.1, 1.2, 1.3, 1.4]


def test_an_epoch_may_be_written_as_one_letter():
    text = "".join(f"E{n:3}/101 | Loss:0.5 | VF1:0.{n}\n" for n in (99, 100, 101))
    epochs = [99, 100, 101]
    assert read(text).column("epoch") == {"train epoch loss": epochs, "eval epoch f1": epochs}


def test_a_rare_line_with_a_validation_score_has_the_validation_loss():
    steps = "".join(f"Epoch {{0}} Iter {n} Loss: 0.5\n" for n in (1, 2, 3))
    text = "".join(f"{steps.format(n)}Loss: 0.{n}, MeanIU: 0.7{n}\n" for n in (1, 2, 3))
    assert read(text).curves["eval epoch loss"] == [0.1, 0.2, 0.3]


def test_a_keras_callback_that_counts_from_zero_loses_no_epoch():
    text = "Epoch 1/9\n2s - loss: 0.5\nEpoch 2/9\nEpoch 00001: early stopping\n2s - loss: 0.25\n"
    assert read(text).curves == {"train epoch loss": [0.5, 0.25]}


def test_a_report_by_class_after_training_is_a_result_under_its_own_header():
    epochs = "".join(f"{n}  0.{n}  0.5  0.6  0.7  0.8\n" for n in (1, 2, 3))
    rows = "".join(f"C{n}  0.5  0.25  0.75  40\n" for n in (1, 2, 3))
    text = (
        f"epoch  loss  acc  test_loss  test_acc  lr\n{epochs}Training finished\n"
        f"precision  recall  f1-score  support\n{rows}macro avg  0.5  0.25  0.125  120\n"
    )
    found = read(text)
    assert [it for name, it in found.curves.items() if "f1" in name] == [[0.75] * 3, [0.125]]
    assert all(it.is_result for it in found.parsed.reading.curves if "f1" in it.name)


def test_a_table_goes_by_its_episodes_where_steps_are_their_lengths():
    rows = "".join(f"{n},0.5,{steps}\n" for n, steps in enumerate([90, 90, 40, 90, 70, 90]))
    found = load(f"Episode,Reward,Steps\n{rows}")
    assert found.series("reward")["step"].tolist() == [0, 1, 2, 3, 4, 5]


def test_a_history_that_python_printed_is_read_like_json():
    found = load("{'loss': [0.5, 0.25], 'val_loss': [0.75, 0.5]}\n")
    assert found.curves == {"train epoch loss": [0.5, 0.25], "eval epoch loss": [0.75, 0.5]}


def test_a_caffe_test_is_at_the_iteration_that_announces_it():
    text = "".join(
        f"Iteration {n}, Testing net (#0)\n    Test net output #0: accuracy = 0.5\n"
        f"Iteration {n}, loss = 0.5\nIteration {n + 50}, loss = 0.25\n"
        for n in (0, 100, 200)
    )
    assert read(text).series("accuracy", "eval")["step"].tolist() == [0, 100, 200]


def test_a_caffe_test_lasts_from_its_announcement_to_its_result():
    text = (
        "2025-01-02 10:00:00 Iteration 0, loss = 0.5\n"
        "2025-01-02 10:00:10 Iteration 50, loss = 0.25\n"
        "2025-01-02 10:00:20 Iteration 100, Testing net (#0)\n"
        "2025-01-02 10:00:23 Test net output #0: accuracy = 0.5\n"
    )
    assert [end - start for name, start, end in read(text).spans() if name == "eval"] == [3]


def test_a_leading_count_that_only_rises_is_the_epoch_and_no_rank():
    text = "".join(f"[{n // 3} {n}00/900] loss 0.{n}\n" for n in range(1, 10))
    assert read(text).column("epoch") == {"train step loss": [0, 0, 1, 1, 1, 2, 2, 2, 3]}


def test_seconds_with_milliseconds_are_one_duration():
    times = ["500ms", "1s250ms", "750ms"]
    text = "".join(f"step {n} | Time: {it} | Loss: 0.5\n" for n, it in enumerate(times))
    assert read(text).curves["train step time_ms"] == [500, 1250, 750]
