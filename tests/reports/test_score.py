"""The main score with its test score, the ranking by it, and the mark of an unchecked reading."""

import json

import pytest

import wattline
from tests.data_loaders.text.generated_logs import generate
from tests.test_reading_options import run, write

VALID, TEST = [0.5, 0.8, 0.7, 0.6], [0.4, 0.75, 0.9, 0.55]


def log(valid=VALID, tests=(), ending=""):
    lines = []
    for epoch in range(4):
        lines.append(f"Epoch {epoch + 1} train loss 0.{9 - epoch}")
        lines += [f"Epoch {epoch + 1} val acc {value}" for value in valid[epoch : epoch + 1]]
        lines += [f"Epoch {epoch + 1} test acc {TEST[epoch]}"] * (epoch in tests)
    return "\n".join([*lines, ending])


def score(tmp_path, text, **options):
    return wattline.read(write(tmp_path, {"train.log": text}) / "train.log", **options).report[
        "score"
    ]


FINAL = "Training finished.\nFinal test acc 0.77\n"


@pytest.mark.parametrize(
    ("text", "test"),
    [
        (log(), None),
        (log(tests=range(4)), 0.75),
        (log(tests=[0, 2]), None),
        (log(tests=[2]), None),
        (log(tests=[3]), None),
        (log(ending=FINAL), 0.77),
        (log(ending="Training finished.\nacc on the test set: 0.77\n"), 0.77),
        (log(tests=range(4), ending=FINAL), 0.75),
        (log(tests=[0, 2], ending=FINAL), 0.77),
        (log(ending=FINAL) + log([0.1, 0.2, 0.3, 0.4], ending=FINAL.replace("77", "33")), 0.77),
        (log() + log([0.1, 0.2, 0.3, 0.4], ending=FINAL), None),
    ],
    ids=lambda value: f"{len(value)} bytes" if isinstance(value, str) else None,
)
def test_the_best_validation_point_comes_with_the_test_score_there(tmp_path, text, test):
    expected = {"name": "accuracy", "split": "eval", "best": 0.8, "step": None, "epoch": 2}
    assert score(tmp_path, text) == expected | {"guessed": False, "test": test}


def test_a_rename_changes_only_the_name(tmp_path):
    text = log(tests=range(4))
    renamed = score(tmp_path, text, set="rename=accuracy:zzz")
    assert renamed == score(tmp_path, text) | {"name": "zzz"}


def test_a_table_gives_the_same_and_a_gpu_log_none(tmp_path):
    rows = "".join(f"{n + 1},{VALID[n]},{TEST[n]}\n" for n in range(4))
    files = {"t.csv": "epoch,val_acc,test_acc\n" + rows, "gpu.csv": "time,power\n0,90\n1,95\n"}
    table = wattline.read(write(tmp_path, files) / "t.csv")
    assert table.report["score"] == score(tmp_path, log(tests=range(4)))
    assert "Best eval accuracy: 0.8 at epoch 2; on the test set: 0.75" in repr(table)
    assert wattline.read(tmp_path / "gpu.csv").report["score"] is None


@pytest.mark.parametrize("seed", range(20))
def test_no_generated_log_gets_another_points_test_score(tmp_path, seed):
    text, truth = generate(seed)
    found = score(tmp_path, text)
    finals = [result.get(truth.best.name) for result in truth.final_tests]
    if found["best"] == truth.best.value:
        assert found["test"] in ([truth.best.test] if truth.best.test else [None, *finals])


def test_runs_are_ranked_by_validation_whatever_else_each_has(tmp_path):
    batches = "".join(f"Epoch 1 val batch {n}/9 acc 0.9{n}\n" for n in range(1, 6))
    logs = {
        "both": log(tests=range(4)),
        "alpha": log([0.1, 0.2, 0.3, 0.4]),
        "beta": log([], tests=range(4)),
        "cut": "Epoch 1 train loss 0.9\n" + batches,
    }
    write(tmp_path, {f"{name}/train.log": text for name, text in logs.items()})
    expected = {
        "both": (0.8, 0.75),
        "alpha": (0.4, None),
        "beta": (None, None),
        "cut": (None, None),
    }
    for words in (["runs", tmp_path], ["compare", *(tmp_path / name for name in logs)]):
        result = json.loads(run(*words, "--json").output)
        assert {it["name"]: (it["best"], it["test"]) for it in result["runs"]} == expected
        assert "On the test set" in run(*words).output.replace("\n", " ")


def test_every_output_says_that_a_reading_is_unchecked_and_none_warns(tmp_path):
    rows = "epoch,val_acc\n1,0.5\n2,0.6\n"
    files = {"guessed/a/train.log": log(), "guessed/b/train.log": log()}
    write(tmp_path, files | {"stated/a/t.csv": rows, "stated/b/t.csv": rows})
    for folder in (tmp_path / "guessed", tmp_path / "stated"):
        is_guessed, one = folder.name == "guessed", wattline.read(folder / "a")
        texts = [run("runs", folder, *form).output for form in ([], ["--latex"], ["--markdown"])]
        texts += [repr(one), run("compare", folder / "a", folder / "b").output]
        texts += [json.loads(run("runs", folder, "--json").output)["verdict"]]
        assert ["unchecked" in text for text in texts] == [is_guessed] * len(texts)
        assert wattline.read_runs(folder)["unchecked"].tolist() == [is_guessed] * 2
        assert ("unchecked" in one.metrics) == is_guessed
        assert one.report["warnings"] == []
