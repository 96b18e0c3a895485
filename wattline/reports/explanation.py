"""Says how a file is read: an example of each template, and what its numbers are."""

import textwrap
from collections.abc import Iterator

from wattline.analysis.files.source import Source
from wattline.analysis.units import counted
from wattline.data_loaders.mapping.reading import LineReading, NumberReading
from wattline.data_loaders.mapping.yaml_form import MAX_UNREAD, lines_to_show
from wattline.recorder.masking import mask
from wattline.reports.terminal import printable

WIDTH = 80
_ROLES = {
    "ignore": "not drawn",
    "total": "steps in a pass",
    "batch": "batch of an evaluation",
    "group": "group: each value has its own curves",
}
_VALUES = {
    "result": "one result",
    "mean": "the mean of each pass",
    "last": "the last of each pass",
    "finished": "the last of each finished pass",
}


def explanation(source: Source) -> Iterator[str]:
    reading, info = source.parsed.reading, source.parsed.info
    status = reading.status if reading and reading.drawn else None
    yield from _wrapped(f"{source.name}: {info.format}" + f", reading {status}" * bool(status))
    for key, value in info.preview.detected.items():
        yield from _wrapped(f"{key}: {value}", 2) if key != "metrics" else ()
    read, unread = lines_to_show(reading) if reading else ([], [])
    headings = [it for it in reading.lines if it.heading != "none"] if reading else []
    for line in sorted({*read, *headings}, key=lambda it: it.first_row) + unread[:MAX_UNREAD]:
        yield from _line(line)
    if more := len(unread[MAX_UNREAD:]):
        yield f"\n... and {more:,} rarer kinds of line that are not drawn."
    if status == "unchecked" or (unread and not status):
        yield "\nTo confirm or change this, save what --yaml prints, edit it, and pass it as"
        yield "--mapping FILE."


def _line(line: LineReading) -> Iterator[str]:
    template = line.template
    about = [counted(line.count, "row" if template.is_table else "line")]
    about[0] += f" from line {line.first_lines[0]:,}" * (not template.is_table)
    about += [f"part “{mask(line.part)}”"] * bool(line.part)
    about += [f"heading: {line.heading}"] * (line.heading != "none")
    about += [line.status] * bool(line.curves)
    yield ""
    yield from _wrapped(", ".join(about))
    example = template.example * (not line.part)  # the template's may be of another part
    yield from _wrapped(mask((example or template.text).strip()), 2)
    example *= mask(example) == example  # a secret has digits
    names = [
        mask(it.key) if template.is_table else f"{it.key:>2}  {example[slice(*it.span)]}"
        for it in template.numbers
    ]
    width = min(max(map(len, names), default=0), WIDTH // 3)
    for name, number in zip(names, line.numbers, strict=True):
        yield from _wrapped(f"{name:<{width}}  {_meaning(number)}", 4, width + 6)


def _meaning(number: NumberReading) -> str:
    if number.role != "curve" or not (curve := number.curve):
        is_duration = number.role == "ignore" and number.duration and not number.rule.role
        return "duration" if is_duration else _ROLES.get(number.role, number.role)
    words = [f"{curve.split}{' (guessed)' * number.guessed} {curve.name}"]
    words.append(_VALUES.get(number.values) or f"by {'batch' if curve.is_batches else curve.per}")
    words += [f"{'higher' if curve.direction > 0 else 'lower'} is better"] * bool(curve.direction)
    return ", ".join(words + ["main score"] * curve.main)


def _wrapped(text: str, indent: int = 0, later_indent: int = 4) -> list[str]:
    indents = {"initial_indent": " " * indent, "subsequent_indent": " " * later_indent}
    return textwrap.wrap(printable(text), WIDTH, **indents)  # type: ignore[arg-type]
