"""Joins each box of values that Stable-Baselines3, Baselines or Spinning Up prints into one line.

A box's step may be printed below its values, so its rows cannot be read one by one:

    | rollout/           |      |
    |    ep_rew_mean     | 21.5 |
    |    total_timesteps | 2048 |
    -----------------------------    becomes    box | episode_reward=21.5, global_step=2048
"""

import re

from wattline.data_loaders.names import role_of, split_of, words
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import quantity
from wattline.data_loaders.vocabulary import is_setting

_RULER = re.compile(r"-{12,}\s*$")
_ROW = re.compile(r"[^|]*\| *[A-Za-z][^|]{0,99}\|(?P<value>[^|]{1,100})\|\s*")
_CUT_OFF = "The last box of values is cut off."
_MOST_ROWS = 1_000
_COLUMNS = {
    "total_timesteps": "global_step",
    "totalenvinteracts": "global_step",
    "ep_rew_mean": "episode_reward",
    "mean_reward": "episode_reward",
    "ep_len_mean": "episode_length",
    "mean_ep_length": "episode_length",
}
_COUNTERS = ("time_elapsed", "n_updates", "nupdates", "episodes", "serial_timesteps")


class BoxJoiner:
    """Leaves all other lines as they are, and a box that has no step or epoch too."""

    def __init__(self, info: SourceInfo, is_on: bool) -> None:
        """It is off for a user's pattern, which is written for the lines as they are printed."""
        self._info, self._is_on = info, is_on
        self._held: list[str] = []  # the rows of a box that has not ended yet
        self._has_boxes = False

    def join(self, block: bytes, first_line: int, is_last: bool = False) -> tuple[bytes, int]:
        """Return the lines that can be read now, and the number of the first of them."""
        # One byte is found far faster than two.
        if not (self._is_on and (self._held or (b"|" in block and b"|\n" in block))):
            return block, first_line
        first_line -= len(self._held)
        lines: list[str] = []
        for text in block.decode().removesuffix("\n").split("\n") if block else ():
            may_be_row = len(self._held) < _MOST_ROWS and not text.endswith("\r")
            row = _ROW.fullmatch(text) if may_be_row else None
            if row and (self._has_boxes or row["value"].isspace() or quantity(row["value"])):
                self._held.append(text)
                continue
            rows, self._held = self._held, []
            ruler = _RULER.search(text[:500]) if rows else None
            if ruler and (pairs := _pairs(rows)):
                self._has_boxes = True
                lines += [*[""] * len(rows), f"{text[: ruler.start()]}box | {pairs}"]
            else:
                lines += [*rows, text]
        if is_last and self._held and self._has_boxes:
            self._info.note("skipped", _CUT_OFF, [first_line + len(lines)])
        elif is_last:
            lines += self._held
        return "\n".join(lines if block.endswith(b"\r") else [*lines, ""]).encode(), first_line


def _pairs(rows: list[str]) -> str:
    """Return a box's values as `key=value, …`, or nothing if it has no step or epoch."""
    values, section = {}, ""
    for key, value in (map(str.strip, row.split("|")[1:3]) for row in rows):
        plain = "_".join(words(key.removeprefix("misc/")))
        if not value:
            section = key if split_of(key) else ""
        elif plain not in _COUNTERS and quantity(value):
            own_section = "" if plain == "total_timesteps" else section
            values[own_section + _COLUMNS.get(plain, key).replace(" ", "_")] = value
    is_placed = any(role_of(key) in ("step", "epoch") and not is_setting(key) for key in values)
    return ", ".join(f"{key}={value}" for key, value in values.items()) if is_placed else ""
