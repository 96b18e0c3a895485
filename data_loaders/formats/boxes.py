"""The boxes of keys and values that Stable-Baselines3, OpenAI's Baselines and Spinning Up print."""

import re
from collections.abc import Iterator

from wattline.data_loaders.formats.records import RecordCutter, RecordParser
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.lines import whole_lines
from wattline.data_loaders.names import role_of, split_of, words
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.stamps import split_leading_time
from wattline.data_loaders.tabular.cells import Record, quantity
from wattline.data_loaders.tabular.columns import check_width

_RULER = re.compile(r"-{12,}")
_ROW = re.compile(r"\|?(?P<key>[^|]{1,100})\|(?P<value>[^|]{1,100})\|")
_COLUMNS = {
    "total_timesteps": "global_step",
    "totalenvinteracts": "global_step",
    "ep_rew_mean": "episode_reward",
    "mean_reward": "episode_reward",
    "ep_len_mean": "episode_length",
    "mean_ep_length": "episode_length",
}
_COUNTERS = ("time_elapsed", "n_updates", "nupdates", "episodes", "serial_timesteps")


def open_boxes(head: str, context: ReadContext) -> Parser | None:
    """Open a log of boxes, but not a training log that prints its settings in one."""
    if "|\n" not in head or "-" * 12 not in head:
        return None
    boxes = [box for _, box in KeyValueBoxes(context.limits).first_records(head)]
    counted = [
        box
        for box in boxes
        if any(role_of(key) in ("step", "epoch") for key in box)
        and all(quantity(value) for key, value in box.items() if key != "time")
    ]
    filled = sum(bool(line.strip()) for line in whole_lines(head))
    repeats = len(counted) > 1 and 4 * sum(map(len, counted)) > filled
    plain = any("global_step" in box and "fps" in box for box in counted)
    return RecordParser(KeyValueBoxes, head, context) if repeats or plain else None


class KeyValueBoxes(RecordCutter):
    """Makes one record of each box, since its step comes below some of its values."""

    FORMAT = "Stable-Baselines log"

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._box: Record = {}
        self._section = ""

    def cut(self, text: str, line: int) -> Record | None:
        stamp, text = split_leading_time(text.rpartition("\r")[2].strip())
        if _RULER.fullmatch(text):
            box, self._box, self._section = self._box, {}, ""
            return box | {"time": stamp} if box and stamp else box
        if row := _ROW.fullmatch(text):
            self._add(row["key"].strip(), row["value"].strip())
        elif text:
            self._box = {}  # a box is printed at once, so these rows were some other table's
        return None

    def is_whole(self, tail: str) -> bool:
        return True

    def last_records(self, tail: str, line: int) -> Iterator[tuple[int, Record]]:
        yield from super().last_records(tail, line)
        if self._box:
            self.info.note("skipped", "The last box of values is cut off.", [line])

    def _add(self, key: str, value: str) -> None:
        if not value:
            self._section = key if split_of(key) else ""
            return
        plain = "_".join(words(key.removeprefix("misc/")))
        if plain not in _COUNTERS:
            section = "" if plain == "total_timesteps" else self._section
            self._box[section + _COLUMNS.get(plain, key)] = value
            check_width(len(self._box), self.limits)
