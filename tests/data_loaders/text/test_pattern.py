import pytest

from tests.data_loaders.text.reading import read
from wattline.data_loaders.errors import LoadError


def test_named_groups_are_read():
    result = read(
        "é 21.03.2024 10:00:00;val;3;1;0,5\nnoise\né 21.03.2024 10:00:05;train;4;0;-2e-3\n",
        pattern=r"é (?P<time>[^;]+);(?P<split>\w+);(?P<step>\d+);(?P<rank>\d);(?P<L>\S+)",
    )
    assert result.curves == {"eval step l": [0.5], "train step l": [-0.002]}
    assert result.metrics[["step", "rank", "line"]].to_numpy().tolist() == [[3, 1, 1], [4, 0, 3]]
    assert result.metrics.time_s.diff()[1] == 5


def test_a_plain_number_is_seconds():
    result = read("1.5 0.5\n4 0.25\n", pattern=r"(?P<time>\S+) (?P<loss>\S+)")
    assert (result.info.clock, result.metrics.time_s.tolist()) == ("relative", [1.5, 4])


def test_a_pattern_sees_the_line_after_the_recorders_stamp():
    result = read("2026-01-05T17:05:46.000+01:00 E2 0.5\n", pattern=r"^E(?P<epoch>\d) (?P<x>.*)")
    assert (result.curves, result.info.clock) == ({"train epoch x": [0.5]}, "utc")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(?P<loss>", "not a valid RE2"),
        (r"(?P<a>a)\1", "not a valid RE2"),
        (r"(?P<step>\d+)", "names no metric"),
        (r"(?P<loss>a+)", "matches no line"),
        (r"(?P<loss>(a+)+)$", "matches no line"),  # a backtracking engine would never return
    ],
)
def test_a_useless_pattern_is_refused(pattern, cause):
    with pytest.raises(LoadError, match=cause):
        read("a" * 5000 + "!\n", pattern=pattern)


def test_only_the_chosen_metrics_are_kept():
    text = "step 1 loss 0.5 acc 0.25 val_loss 0.75\n"
    assert list(read(text, metrics=("Loss",)).curves) == ["train step loss", "eval step loss"]
    with pytest.raises(LoadError, match="It has loss, accuracy"):
        read(text, metrics=("bleu",))
