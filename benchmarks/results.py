"""What a case finds, and the Markdown table that holds it."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Show = Callable[[float], str]


class Row(NamedTuple):
    work: str
    wattline: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target


def seconds(value_s: float) -> str:
    return f"{value_s * 1e3:.0f} ms" if value_s < 1 else f"{value_s:.1f} s"


def size(value_bytes: float) -> str:
    if value_bytes >= 1e9:
        return f"{value_bytes / 1e9:.2f} GB"
    return f"{value_bytes / 1e6:.{int(value_bytes < 1e7)}f} MB"


def p95(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def latencies(values_s: Sequence[float]) -> str:
    return f"median {seconds(median(values_s))}, p95 {seconds(p95(values_s))}"


def compared(
    work: str,
    own: Iterable[float],
    baseline: str,
    other: Iterable[float],
    most: float | None,
    show: Show = seconds,
) -> Row:
    """Two medians, whose ratio should be `most` at most."""
    own_median, other_median = median(own), median(other)
    ratio = own_median / other_median
    row = Row(work, show(own_median), f"{show(other_median)}, {baseline}", f"{ratio:.2f}×")
    return row if most is None else row._replace(target=f"≤ {most:.3g}×", met=ratio <= most)


def in_turns(rounds: int, *trials: Callable[[], T]) -> list[list[T]]:
    """Each trial's results. They take turns, so that a busy moment hits them alike."""
    found = [[trial() for trial in trials] for _ in range(rounds)]
    return [list(own) for own in zip(*found, strict=True)]


def table(rows: Iterable[Row]) -> str:
    verdicts = {True: "met", False: "**missed**", None: ""}
    lines = [("Work", "Wattline", "Baseline", "Ratio", "Target", "Result"), ("---",) * 6]
    lines += [(*row[:-1], verdicts[row.met]) for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
