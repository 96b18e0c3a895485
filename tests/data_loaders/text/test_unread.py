import pytest

from tests.data_loaders.loading import load
from tests.data_loaders.text.reading import read
from wattline.data_loaders.corrections import PlottedNumber
from wattline.data_loaders.errors import LoadError
from wattline.data_loaders.text import unread
from wattline.data_loaders.text.block import LineBlock
from wattline.data_loaders.text.grammar import read_shape


def log(*more, steps=6):
    """A loss at each step, followed by `more`, in which {n} is the step and {x} is 1/n."""
    lines = ["step {n} loss {x}", *more]
    return "".join(
        line.format(n=n, x=round(1 / n, 3)) + "\n" for n in range(1, steps + 1) for line in lines
    )


def listed(loaded):
    return [(it.example, it.count, it.first_lines) for it in loaded.info.preview.unread]


def plot(text, name, number=0, **choices):
    kind = load(text).info.preview.unread[0]
    plots = (PlottedNumber(kind.kind, kind.numbers[number].index, name),)
    return load(text, plots=plots, **choices)


def test_a_recurring_line_is_listed_without_its_stamp_and_without_a_warning():
    loaded = load(log("2025-01-02 10:00:0{n} INFO the flux came to {x} with 8 coils"))
    assert listed(loaded) == [("the flux came to 1.0 with 8 coils", 6, [2, 4, 6, 8, 10])]
    assert [it.index for it in loaded.info.preview.unread[0].numbers] == [0]
    assert not loaded.notes("warning")


def test_spacing_signs_and_exponents_do_not_split_a_kind():
    numbers = ["0.5", " -2", "1e-05", "nan", "1,200"]
    text = log() + "".join(f"the flux came to {number}\n" for number in numbers)
    assert listed(load(text)) == [("the flux came to 0.5", 5, [7, 8, 9, 10, 11])]


def test_a_line_that_names_a_measure_is_a_warning():
    warning = load(log("{x} is what we got as AUC")).notes("warning")
    assert "6 lines" in warning
    assert "1.0 is what we got as AUC" in warning


@pytest.mark.parametrize(
    "line",
    [
        "the flux came to 0.5",
        "Starting on batch {n}/6 now",
        "wrote /tmp/out/{n}/file.dat at 10:00:0{n}",
        '  File "train.py", line {n}, in main',
        "  (fc): Linear(in_features={n}, out_features=2)",
    ],
)
def test_constants_positions_paths_and_listings_are_not_listed(line):
    assert listed(load(log(line))) == []


@pytest.mark.parametrize(
    "line", ["The best loss so far is {x}", "overflow, setting loss scale to {x}", "Error {n} met"]
)
def test_a_repeat_of_a_curve_or_a_setting_is_no_warning(line):
    assert not load(log(line)).notes("warning")


def test_a_line_with_a_curve_can_still_drop_a_number():
    text = "".join(f"step {n} loss {1 / n:.2f} | {n * 7} | eta {9 - n}s\n" for n in range(1, 5))
    (kind,) = load(text).info.preview.unread
    assert kind.partly_drawn
    assert [kind.example[it.start : it.end] for it in kind.numbers] == ["7"]
    plotted = plot(text, "queue")
    assert plotted.series("queue")["value"].tolist() == [7, 14, 21, 28]
    assert len(plotted.series("loss")) == 4
    assert listed(plotted) == []


def test_a_plotted_number_takes_the_step_above_it_and_the_split_of_its_name():
    series = plot(log("the flux came to {x} with {n}0 coils"), "val flux").series("flux", "eval")
    assert series["value"].tolist() == [1, 0.5, 0.333, 0.25, 0.2, 0.167]
    assert series["step"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_refused_file_offers_its_lines():
    text = "".join(f"the flux came to {n / 4}\n" for n in range(1, 4))
    with pytest.raises(LoadError, match=r"3 lines such as “the flux came to 0\.25”") as refusal:
        load(text)
    plots = (PlottedNumber(refusal.value.preview.unread[0].kind, 0, "flux"),)
    assert load(text, plots=plots).series("flux")["value"].tolist() == [0.25, 0.5, 0.75]


def test_many_kinds_are_forgotten_alike_in_any_chunks(monkeypatch):
    monkeypatch.setattr(unread, "_MAX_KINDS", 10)
    monkeypatch.setattr(unread, "_WINDOW_LINES", 16)
    lines = log("the flux came to {x}", steps=200).splitlines(keepends=True)
    noise = ("".join(chr(97 + int(digit)) for digit in str(n)) for n in range(400))
    text = "".join(f"{line}zz{word} 1\n" for line, word in zip(lines, noise, strict=True))
    whole = read(text)
    assert [it.count for it in whole.info.preview.unread] == [200]
    assert read(text, cuts=range(0, 800, 37)).info == whole.info

    finder = unread.UnreadFinder(whole.info)
    block = LineBlock(text.encode(), 1)
    finder.read(block, [read_shape(shape) for shape in block.shapes], block.shape_ids)
    assert len(finder._tallies) <= 10 + 16


def test_a_recording_need_not_print_a_metric():
    text = "2025-01-02T10:00:00.123+00:00 hello\n"
    assert load(text, path="run/output.log").metrics.empty
    with pytest.raises(LoadError, match="no metric"):
        load(text, path="notes.log")


def test_a_best_validation_loss_is_no_repeat_of_the_training_loss():
    assert "(loss)" in load(log("Our best val loss so far came to {x}")).notes("warning")


def test_the_warning_spells_the_measure_as_the_line_does():
    assert "(f1)" in load(log("{x} is what we got as F1")).notes("warning")


def test_names_that_differ_in_their_digits_are_listed_and_plotted_apart():
    text = log("the flux of coil1 {x}", "the flux of coil5 {n}.5")
    assert listed(load(text, cuts=[30, 90])) == [
        ("the flux of coil1 1.0", 6, [2, 5, 8, 11, 14]),
        ("the flux of coil5 1.5", 6, [3, 6, 9, 12, 15]),
    ]
    plotted = plot(text, "flux")
    assert plotted.metrics.query("name == 'flux'").line.tolist() == [2, 5, 8, 11, 14, 17]
    assert listed(plotted) == [("the flux of coil5 1.5", 6, [3, 6, 9, 12, 15])]


def test_a_name_whose_digits_count_along_is_one_kind():
    assert [it[1] for it in listed(load(log("the flux of sample{n} {x}", steps=20)))] == [20]


def test_a_drawn_lines_duration_is_not_listed():
    assert not listed(load(log("Epoch {n}/6", "9/9 - 1{n}s - {n}ms/step - accuracy: {x}")))
