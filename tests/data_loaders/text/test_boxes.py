from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import lines
from tests.data_loaders.loading import assert_same, load
from tests.data_loaders.text.reading import read


def test_every_value_of_a_box_has_the_step_that_is_printed_in_its_middle():
    found = load(fixtures.boxes(3))
    assert set(found.metrics["name"]) == {"episode_reward", "fps"}
    for split, values in (("train", [0, 0.5, 1]), ("eval", [0, -1, -2])):
        points = found.series("episode_reward", split)
        assert (points["value"].tolist(), points["step"].tolist()) == (values, [64, 128, 192])


def test_a_box_that_is_cut_off_is_skipped_and_counted():
    found = load(fixtures.boxes(3)[:-70])
    assert (len(found.series("fps")), found.info.skipped_lines) == (2, 1)


def test_a_box_of_settings_leaves_the_log_to_the_grammar():
    found = load(lines("-" * 20, "| epochs | 3 |", "| lr | 0.1 |", "-" * 20, "step 1 loss 0.5"))
    assert found.info.format == "Text log"


def test_the_lines_between_and_after_boxes_are_read_too():
    own = lines(*(f"Episode {n} - Reward: {1000 + n}.50" for n in (1, 2, 3)))
    found = load(fixtures.boxes(3) + own + "RuntimeError: the environment died\n")
    assert found.series("reward")["value"].tolist() == [1001.5, 1002.5, 1003.5]
    assert found.series("episode_reward")["step"].tolist() == [64, 128, 192]
    assert [fact.text for fact in found.of_kind("event") if fact.values["type"] == "error"] == [
        "RuntimeError: the environment died"
    ]


def test_a_box_may_end_in_a_later_block():
    text = fixtures.boxes(3)
    assert_same(read(text, cuts=range(1, 30)), read(text))


def test_spinning_ups_time_is_the_clock():
    box = "| Epoch | {0} |\n| LossPi | 0.{0}5 |\n| Time | {1} |\n" + "-" * 20 + "\n"
    found = load("".join(box.format(epoch, 3.5 * epoch + 1) for epoch in range(4)))
    assert (found.info.clock, found.metrics["time_s"].tolist()) == ("relative", [1, 4.5, 8, 11.5])
