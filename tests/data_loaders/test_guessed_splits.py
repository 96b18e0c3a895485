import pytest

import wattline


def report_of(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return wattline.read(tmp_path / name).report


@pytest.mark.parametrize(
    ("line", "guessed"),
    [
        ("epoch {n} loss 0.5 lr 0.1 val_auc 0.7", set()),
        ("epoch {n} loss 0.5 acc 0.6 val_acc 0.7", set()),
        ("epoch 1 [{n}/3] loss 0.5 acc 0.6", set()),
        ("[train] epoch {n} loss 0.5 auc 0.6", set()),
        ("epoch {n} loss 0.5 auc 0.7", {"eval auc"}),
        ("epoch {n} train loss 0.5, auc 0.7", {"eval auc"}),
        ("epoch {n} loss 0.5\nepoch {n} ndcg@10 0.7", {"eval ndcg@10"}),
    ],
)
def test_a_text_log_says_which_splits_are_guesses(tmp_path, line, guessed):
    text = "".join(line.format(n=n) + "\n" for n in (1, 2, 3))
    series = report_of(tmp_path, "a.log", text)["series"]
    assert {f"{it['split']} {it['name']}" for it in series if it["split_guessed"]} == guessed


def test_a_table_keeps_every_metric_beside_gpu_columns(tmp_path):
    rows = "".join(f"2025-01-02 10:00:0{n},{n},0.5,0.25,0.75,0.1,200\n" for n in (1, 2, 3))
    head = "timestamp,epoch,loss,mcc,val_mrr,val_odd,gpu_power_w\n"
    series = report_of(tmp_path, "a.csv", head + rows)["series"]
    guessed = {it["name"]: it["split_guessed"] for it in series}
    assert guessed == {"loss": False, "mcc": True, "mrr": False, "odd": False}


@pytest.mark.parametrize(
    ("name", "head", "splits"),
    [
        ("val.csv", "epoch,loss,acc", {("eval", True)}),
        ("Test_Log.csv", "epoch,loss,acc", {("eval", True)}),
        ("train.csv", "epoch,loss,lr", {("train", False)}),
        ("test-resnet.csv", "epoch,loss,lr", {("train", False)}),
        ("eval.csv", "epoch,loss,val_acc", {("train", False), ("eval", False)}),
    ],
)
def test_a_tables_name_suggests_the_split_that_no_column_gives(tmp_path, name, head, splits):
    series = report_of(tmp_path, name, f"{head}\n1,0.5,0.6\n2,0.4,0.7\n3,0.3,0.8\n")["series"]
    assert {(it["split"], it["split_guessed"]) for it in series} == splits


def test_cocos_list_and_a_list_of_one_are_curves(tmp_path):
    row = '{"epoch": N, "train_loss": [0.N], "test_error": 9, "test_coco_eval_bbox": [0.N, 0.9]}\n'
    report = report_of(tmp_path, "log.txt", "".join(row.replace("N", n) for n in "123"))
    assert (report["score"]["name"], report["score"]["best"]) == ("coco_eval_bbox_ap", 0.3)
    assert ("train", "loss") in {(it["split"], it["name"]) for it in report["series"]}


def test_a_perfect_score_is_the_main_one_though_it_never_changes(tmp_path):
    text = "".join(f"epoch {n} val_loss 0.{9 - n} val_acc 1.0\n" for n in range(1, 6))
    assert report_of(tmp_path, "a.log", text)["score"]["name"] == "accuracy"


def test_a_known_result_comes_before_a_curve_whose_direction_is_guessed(tmp_path):
    text = "".join(f"epoch {n} loss 0.{9 - n}\nval flux: 1.{n}\n" for n in range(1, 6))
    score = report_of(tmp_path, "a.log", text + "Training finished\nVal loss: 0.25\n")["score"]
    assert score["best"] == 0.25
