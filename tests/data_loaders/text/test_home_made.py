"""Other people's ways of writing a log, each with the curves that a reader would see in it."""

import pytest

from tests.data_loaders.text.reading import read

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
    "Validation results:\n-----\nEpoch 1 loss 0.5": {"eval epoch loss": [0.5]},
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
        "eval epoch acc_class_0": [0.25],
        "eval epoch acc_class_1": [0.75],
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
    "Epoch 1 loss 0.5\nVal IoU: [0.25, 0.75]": TRAIN,
    "Epoch 1\nTrained 50 batches, loss 0.75\nEpoch: 1\nloss 0.5": {
        **TRAIN,
        "train step loss": [0.75],
    },
    "Learning rate 0.5\nEpoch 1 loss 0.5\nLearning rate 0.25": {
        **TRAIN,
        "train step lr": [0.5],
        "train epoch lr": [0.25],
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
LOGS = SENTENCES | SPLITS | ONE_CURVE | NO_CURVES | OTHER_FRAMEWORKS_LINES


@pytest.mark.parametrize("text", LOGS)
def test_a_log_gives_its_curves_whole_or_line_by_line(text):
    assert read(text + "\n").series == LOGS[text]
    assert read(text + "\n", cuts=range(9)).series == LOGS[text]


def test_a_shortened_step_is_scaled():
    text = "step:800 ep:4 loss:0.5\nstep:1K ep:8 loss:0.5\nstep:1K ep:12 loss:0.5\n"
    assert read(text).column("step") == {"train step loss": [800, 1000, 1000]}


@pytest.mark.parametrize("tag", ["[rank{}]:", "[GPU {}]", "(Rank {})", "worker-{} |", "rank={}"])
def test_a_rank_may_follow_the_stamp(tag):
    text = "".join(f"2025-01-02 10:00:00 {tag.format(n)} step 1 loss 0.5\n" for n in (0, 1))
    assert read(text).column("rank") == {"train step loss": [0, 1]}


def test_a_rule_reaches_back_once_its_framework_is_recognised():
    text = "Eval begin...\nstep 5/5 - loss: 0.5 - 8ms/step\n"
    assert read(text, cuts=[1]).series == {"eval step loss": [0.5]}


def test_a_file_of_two_settings_is_a_configuration():
    assert [it.values for it in read("lr: 0.1\nseed: 1\n").facts] == [{"lr": 0.1, "seed": 1}]
