"""The first option of each picker in "How it was read" leaves the choice to Wattline."""

import pytest

from tests.data_loaders.loading import load
from wattline.components.tabs.files import _picker
from wattline.data_loaders.choices import Choices

TABLE = "time,power,draw\n" + "".join(f"{s},100,200\n" for s in range(5))


def picker(key, **chosen):
    preview = load(TABLE, **chosen).info.preview
    return repr(
        _picker(key, "Column", {it: it for it in preview.columns}, preview, Choices(**chosen))
    )


def test_a_detected_column_is_named():
    assert "Detected: power" in picker("power")


@pytest.mark.parametrize(("key", "chosen"), [("memory", {}), ("power", {"power": "draw"})])
def test_nothing_is_called_detected_if_it_was_not_found_or_the_user_chose_it(key, chosen):
    shown = picker(key, **chosen)
    assert "Automatic" in shown
    assert "Detected" not in shown
