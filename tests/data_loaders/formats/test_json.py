import json

import pytest

from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import START_S, lines
from tests.data_loaders.loading import load
from wattline.data_loaders.errors import LoadError


def records(*rows):
    return load(lines(*map(json.dumps, rows)))


@pytest.mark.parametrize("count", [1, 2000])
def test_our_metrics_are_read_however_late_a_key_appears(count):
    found = load(fixtures.json_lines(count))
    last = found.series("auc", "eval").iloc[0]
    assert last[["value", "step", "epoch", "rank"]].tolist() == [0.8, count - 1, 1, 0]
    assert (last["time_s"], found.info.clock) == (START_S + count - 1, "utc")


def test_a_ranks_metrics_are_never_gpu_readings():
    found = records({"time": START_S, "step": 1, "rank": 0, "power": 2, "temperature": 0.7})
    assert (found.samples.empty, set(found.metrics["name"])) == (True, {"power", "temperature"})


def test_wandb_events_give_watts_and_no_percentages():
    found = load(fixtures.wandb_events(1))
    assert found.samples.to_numpy().tolist() == [[START_S, "0", 100, 70], [START_S, "1", 200, 70]]
    assert found.metrics.empty


def test_numbers_may_be_strings_or_nested_and_media_is_left_out():
    video = {"_type": "video-file", "size": 9}
    found = records({"_step": 3, "loss": " 0.25", "val": {"acc": 0.5}, "clip": video, "ok": True})
    assert found.metrics[["name", "split", "value"]].to_numpy().tolist() == [
        ["loss", "train", 0.25],
        ["accuracy", "eval", 0.5],
    ]


def test_settings_above_the_rows_are_a_config():
    found = records({"lr": 0.1, "epochs": 3}, {"step": 1, "loss": 0.5})
    assert [fact.values for fact in found.facts] == [{"lr": 0.1, "epochs": 3}]
    assert set(found.metrics["name"]) == {"loss"}


def test_a_cut_off_last_record_is_skipped_and_counted():
    found = load(fixtures.json_lines()[:-5])
    assert (len(found.metrics), found.info.skipped_lines) == (5, 1)


@pytest.mark.parametrize("indent", [None, 2])
def test_trainer_state_gives_its_history_without_the_summary(indent):
    found = load(json.dumps(json.loads(fixtures.trainer_state()), indent=indent))
    assert found.info.format == "Hugging Face trainer state"
    assert found.series("loss")["step"].tolist() == [0, 10, 20, 30, 40, 50]
    assert found.metrics["value"].tolist()[6:] == [0.4]


def test_a_trainer_state_cut_off_before_evaluation_still_plots():
    text = fixtures.trainer_state()
    found = load(text[: text.index("eval_loss")])
    assert len(found.metrics) == 6
    assert "cut off" in found.notes("warning")


def test_a_bare_list_of_rows_is_read():
    assert (
        len(load(json.dumps([{"epoch": 1, "loss": 0.5}, {"epoch": 2, "loss": 0.4}])).metrics) == 2
    )


def test_a_list_for_each_metric_gives_a_row_an_epoch():
    found = load(json.dumps({"loss": [0.5, 0.4], "val_loss": [0.6, 0.55]}, indent=1))
    assert found.series("loss", "eval")[["epoch", "value"]].to_numpy().tolist() == [
        [1, 0.6],
        [2, 0.55],
    ]


@pytest.mark.parametrize("opening", ['{"step": 1, "loss": 1, "a": ', '{"log_history": [{"a": '])
def test_json_nested_too_deep_is_refused(opening):
    with pytest.raises(LoadError, match="deeper than the limit of 100"):
        load(opening + "[" * 100_000 + "]" * 100_000 + "}\n")


def test_brackets_in_a_string_are_no_nesting():
    assert len(records({"step": 1, "loss": 0.5, "sample": '"[' * 500}).metrics) == 1


@pytest.mark.parametrize("text", ["[" * 10_000, '{"a":\n' * 10_000, "[1, [" * 5_000 + "]" * 10_000])
def test_deep_nesting_is_refused_by_its_limit(text):
    with pytest.raises(LoadError, match="nested deeper than the limit"):
        load(text)


def test_a_step_may_be_called_current_steps():
    found = records({"current_steps": 10, "total_steps": 90, "percentage": 11.1, "loss": 0.5})
    assert found.metrics[["name", "step"]].to_numpy().tolist() == [["loss", 10]]


def curves(found):
    groups = found.metrics.groupby(["name", "split"])["value"]
    return {key: values.tolist() for key, values in groups}


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_each_models_history_is_read_with_the_settings_beside_it(indent):
    settings = {"batch_size": 8, "out": "{name}.pt", "val_sizes": [10, 20]}
    document = {
        "seed": 1,
        "cnn": {"config": settings, "history": {"loss": [0.9, 0.5], "val_loss": [1.0, 0.7]}},
        "mlp": {"layers": [64, 64], "loss": {"train": [0.8], "val": [0.85]}, "best_loss": 0.85},
    }
    found = load(json.dumps(document, indent=indent))
    assert curves(found) == {
        ("cnn_loss", "train"): [0.9, 0.5],
        ("cnn_loss", "eval"): [1.0, 0.7],
        ("mlp_loss", "train"): [0.8],
        ("mlp_loss", "eval"): [0.85],
    }
    assert found.facts[0].values == {
        "seed": 1,
        "cnn/config/batch_size": 8,
        "cnn/config/out": "{name}.pt",
    }
    assert not found.notes("warning")


def test_a_history_has_its_own_steps_or_those_around_it():
    train = {"loss": [0.9, 0.7, 0.6, 0.5]}
    val = {"step": [20, 40], "loss": [0.8, 0.6]}
    found = load(json.dumps({"step": [10, 20, 30, 40], "train": train, "val": val}))
    assert found.series("loss")["step"].tolist() == [10, 20, 30, 40]
    assert found.series("loss", "eval")["step"].tolist() == [20, 40]


@pytest.mark.parametrize(
    "text",
    [
        '{"loss": ["0.9", "0.5"]}',
        '{"loss": [0.9, 0.5,],\n}',
        '// saved by hand\n{"loss": [0.9, 0.5]}',
        '```json\n{"loss": [0.9, 0.5]}\n```\n',
    ],
)
def test_a_history_may_be_written_loosely(text):
    assert curves(load(text)) == {("loss", "train"): [0.9, 0.5]}


def test_histories_may_be_longer_than_the_head():
    losses = [1 / epoch for epoch in range(1, 4001)]
    found = load(json.dumps({"a": {"loss": losses}, "b": {"val_loss": losses}}, indent=1))
    assert curves(found) == {("a_loss", "train"): losses, ("b_loss", "eval"): losses}


@pytest.mark.parametrize(
    ("text", "format_name"),
    [
        (
            '{"batch_size": 8, "model": {"loss_weights": [1, 2], "lr": [1, 2]}}',
            "JSON configuration",
        ),
        ('{"epoch": 1, "loss": 0.5, "class_accuracy": [0.5, 0.7]}\n', "JSON Lines"),
        ('{"val_sizes": [1, 2]}\nEpoch 1 loss: 0.5\nEpoch 2 loss: 0.4\n', "Text log"),
    ],
)
def test_not_every_list_is_a_history(text, format_name):
    assert load(text).info.format == format_name
