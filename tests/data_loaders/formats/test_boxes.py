from tests.data_loaders import fixtures
from tests.data_loaders.fixtures import lines
from tests.data_loaders.loading import load


def test_every_value_of_a_box_has_the_step_that_is_printed_in_its_middle():
    found = load(fixtures.boxes(3))
    assert set(found.metrics["name"]) == {"episode_reward", "fps"}
    for split, values in (("train", [0, 0.5, 1]), ("eval", [0, -1, -2])):
        points = found.series("episode_reward", split)
        assert (points["value"].tolist(), points["step"].tolist()) == (values, [64, 128, 192])


def test_a_box_that_is_cut_off_is_skipped_and_counted():
    found = load(fixtures.boxes(3)[:-80])
    assert (len(found.series("fps")), found.info.skipped_lines) == (2, 1)


def test_a_box_of_settings_leaves_the_log_to_the_grammar():
    found = load(lines("-" * 20, "| epochs | 3 |", "| lr | 0.1 |", "-" * 20, "step 1 loss 0.5"))
    assert found.info.format == "Text log"
