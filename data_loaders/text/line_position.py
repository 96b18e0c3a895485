"""Where in the run a line says that it is: its epoch, its step or batch, and its rank."""

from dataclasses import dataclass

from wattline.data_loaders.names import SPLIT_WORDS, STEP_KEYS, role_of, words
from wattline.data_loaders.text.layout import CounterKind, Span
from wattline.data_loaders.text.pairs import SCALES, KeyedNumber

_WEAKER = STEP_KEYS.index("update")
# In order of preference. The last is a counter with no key, as in `[50/600]`.
_COUNTERS = (*STEP_KEYS[:_WEAKER], "episode", "timestep", "timesteps", *STEP_KEYS[_WEAKER:], "")
_NOT_A_POSITION = ("per", "best", "last", "next", "max", "total", "warmup", "every", "each")


@dataclass
class LinePosition:
    epoch: KeyedNumber | None = None
    counter: KeyedNumber | None = None
    counter_key: str = ""
    rank: Span | None = None

    @property
    def is_known(self) -> bool:
        return bool(self.epoch or self.counter)

    @property
    def counter_scale(self) -> float:
        return SCALES.get(self.counter.unit, 1.0) if self.counter else 1.0

    @property
    def counter_kind(self) -> CounterKind:
        key = self.counter_key
        if "global" in key or key == "num_updates" or self.counter_scale > 1:
            return "global"
        return "batch" if "batch" in key or not key else "step"

    def add(self, pair: KeyedNumber, key: str) -> None:
        """Take an epoch or a counter, unless the line has already given a better one."""
        if position_role(key) == "epoch":
            # Beside another epoch key, `ep` counts episodes.
            self.epoch = self.epoch if self.epoch and self.epoch.key != "ep" else pair
        elif not self.counter or _COUNTERS.index(key) < _COUNTERS.index(self.counter_key):
            self.counter, self.counter_key = pair, key

    def add_bare(self, pair: KeyedNumber, after_values: bool) -> None:
        """Take a counter that has no key of its own, as in `[3/10][50/600]`."""
        if self.counter and not (self.counter_key or self.epoch or after_values):
            self.epoch, self.counter = self.counter, pair
        elif not self.counter and not (pair.key and after_values):
            self.counter = pair


def position_role(key: str) -> str | None:
    """Return "step", "epoch" or "rank" if a key from `position_key` is one."""
    role = "step" if key in _COUNTERS[:-1] else role_of(key)
    return None if role == "bookkeeping" else role


def position_key(key: str) -> tuple[str, str]:
    """Split a key into its leading words and the step, epoch or rank word that ends it."""
    parts = key.replace(" @", " at ").split(" ")
    for length in (2, 1):
        bare = "_".join(w for w in words(" ".join(parts[-length:])) if w not in SPLIT_WORDS)
        before = parts[:-length]
        if position_role(bare):
            counted = before and (bare.endswith("s") or before[-1].lower() in _NOT_A_POSITION)
            return ("", "") if counted else (" ".join(before), bare)
    return "", ""
