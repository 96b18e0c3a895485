"""Splits a line into its words and its numbers, without asking what they mean.

It sees only a line's shape, in which each run of digits is one `0`, and so it runs once for all
the lines of that shape.
"""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from wattline.data_loaders import vocabulary
from wattline.data_loaders.text import configs, statistics
from wattline.data_loaders.text.block import Span
from wattline.data_loaders.text.events import Event, event_of
from wattline.data_loaders.text.prefix import Prefix, read_prefix
from wattline.data_loaders.text.prose import CUT

MAX_SHAPE = 8_000  # characters. A longer line can only be a configuration.
NAME_DIGITS = "\0"  # stands in a template for digits of a name, which each line supplies
_MAX_ENDING = 80  # characters after the last number that tell one template from another
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}

_NUMBER = r"(?:0(?:[,_]0){0,6}(?:\.0)?|\.0)(?:[eE][-+]?0)?|(?i:nan|inf(?:inity)?)\b"
_UNIT = r"%|[KMGT]i?B|[kmg]b|[KkMGB]|[muµn]?s|secs?|seconds?|mins?|minutes?|m|h|hours?|dB|W"
_CLOCK = r"0:0:0(?:\.0)?|0:0(?!\.0)|(?:0h ?)?0m(?:in)? ?0(?:\.0)?s\b|0h ?0m\b|0s0ms"
_TOKEN = re.compile(
    # A progress bar of tqdm's, up to its `key=value` pairs.
    r"(?P<bar>(?: *0% ?(?:\|[^|]{0,1000}+\||[━─╸]*) {0,9}(?P<done>0(?:\.0)?)/(?P<total>0(?:\.0)?)"
    r"|(?<![\w.])(?P<count>0)it)"
    r"(?: \[(?P<elapsed>0:0(?::0)?)[^,\]]{0,40}(?:, *[0.?]+ ?[\w/]+)?|(?: +0\.0(?:it|s).*|$)))"
    # What PyTorch and NumPy print around a number.
    r"|(?P<wrapper>\b(?:tensor|array|Array|tf\.Tensor|np\.float0)\("
    r"|, (?:device='[\w:]{1,12}'|grad_fn=<\w{1,40}>|shape=\(\)|dtype=[\w.]{1,20}))"
    # Times to come, dates, ids, paths, places in the source code, and syslog's `program[pid]:`.
    rf"|(?P<skipped>(?i:\beta\b|remain\w*)[ :=]*(?:0 days?, )?(?:{_CLOCK})"
    r"|(?<![\w.])0([-/])0\8 ?0(?:[ T_-]0:0(?::0)?(?:[.,]0)?)?|\bx0\b"
    r"|(?<![^\s'\"=(])(?:[.~]{0,2}/|--|https?:|[A-Z]:\\)[A-Za-z/][^\s,'\"]*+(?!'s )"
    r"|(?<![\w./\\-])(?!0\.0/)[\w./\\=-]{1,200}\.(?:py|cc|cpp|cu|lua|jl|sh|pth?|ckpt|tar|pkl|h0|png|jpg)\b"
    r"(?:(?::[\w<>]{1,40}(?=:))?(?:[:(\[]|\W{1,3}line\W{0,2}| L) ?0(?![./]))?"
    r"|(?<!\S)[\w.-]{1,60} (?:python0?|bash|srun|torchrun)\[0\]:)"
    r"|(?P<name>@\[[^\]]{1,80}\](?= = ))"  # as pycocotools names a score
    rf"|(?<![\w.@:])(?<!@0\.0)(?P<clock>{_CLOCK})"
    # Digits belong to a name in `top5`, `HR@10` and `mAP(0.5) = 45`, but not in `epoch3`.
    r"|(?:(?<![A-Za-z0_@.])(?<![A-Za-z0]-)(?<![Tt]op )(?<!@0\.0:)(?<!@ )"
    r"(?!(?<=[A-Za-z][(=])0\.0[^()]{0,20}\) ?[:=] ?0)(?!(?<=of )nan [a-z])(?P<sign>[-+])?"
    r"|(?i:(?<=epoch)|(?<=epoch[-_])|(?<=step|iter)|(?<=step[-_]|iter[-_])|(?<=\bep)|(?<=\be)(?=0/0))"
    r"|(?<=[A-Za-z]{2}[-A-Za-z])(?=0\.0(?! ?[:=]| 0))|(?<=[ -]0\.0-)(?=0\.0))"
    rf"(?P<number>(?>{_NUMBER}))(?!\.0)"
    # After a space, a would-be unit that has a value of its own is the next key.
    rf"(?:(?P<unit>{_UNIT})(?![A-Za-z0_])| (?P<spaced>{_UNIT})"
    r"(?!\w|-[a-z]| {0,9}[:=]| {1,9}[-+]?0)"
    r"|(?![A-Za-z_]))"
)
_RULER = re.compile(r"[-=*#_~>.<+━─═█╸]{3,}")
# Only some lines of a kind have these, so they are no part of its template.
_TAG = re.compile(
    r"(?i)\{\}[\])}'\"]*+(?!.*\{\})(?P<tag>\W+$|.*(?:best|sav|improv|stop|warning|…|最佳|保存).*)"
)
# Another writer's message, which may start in the middle of a line.
_INTERRUPTION = re.compile(r"[ |]*(?:/[a-z]+/[\w.]+/|\^C|Traceback|WARNING)")
_PASSING = re.compile(r"(?i)[\[(]\W*(?:new )?best\W{0,2}[\])]|(?<=\|)[█▉▊▋▌▍▎▏…]+")
_FLAG = re.compile(r"\w['\"]?[=:] ?(?:True|False|None)\b")
_LISTING = re.compile(r'\(\w+\): \w+\(|File "')  # a model's layers, and a traceback's frames
_FILLER = re.compile(r"[ \t]|[\W_]*+$|[#)\]}]|- ")

Kind = Literal[
    "blank",
    "other",
    "entry",  # one `key: value` of a configuration
    "title",  # it may head a configuration
    "filler",  # a ruler, a bracket or an indented line: it ends no configuration
    "dump",  # a whole configuration on one line
    "statistics",  # of a dataset or, from nvidia-smi, of the machine
    "too long",
]


class NumberSpan(NamedTuple):
    span: Span
    unit: str = ""
    scale: float = 1.0  # 1000 for `2K`
    is_clock: bool = False  # written as `1:02:03`


class Wording(NamedTuple):
    shape: str
    prefix: Prefix
    kind: Kind
    event: Event | None = None
    text: str = ""  # the template. It is empty for a line that needs none.
    numbers: tuple[NumberSpan, ...] = ()
    names: tuple[Span, ...] = ()  # the digits for each NAME_DIGITS of the text
    matters: bool = False  # its words may name a metric, a position or a split
    measures: bool = False  # it gives a known metric


@lru_cache(maxsize=4096)
def read_wording(shape: str, takes_any: bool = True) -> Wording:
    """Return what all the lines of a shape share.

    Without `takes_any`, a line whose words do not matter gets no template, which is quicker.
    """
    prefix = read_prefix(shape[:MAX_SHAPE])
    body = prefix.text[prefix.end :].strip()
    if (not body and len(shape) <= MAX_SHAPE) or shape.endswith(CUT):
        return Wording(shape, prefix, "filler" if shape.strip() else "blank")
    if (configs.is_literal(body) and "Namespace(" in body) or len(_FLAG.findall(body)) > 3:
        return Wording(shape, prefix, "dump")
    if len(shape) > MAX_SHAPE:
        is_dump = configs.is_literal(body) and configs.is_dump(body)
        return Wording(shape, prefix, "dump" if is_dump else "too long")
    if statistics.is_statistics(body):
        return Wording(shape, prefix, "statistics")
    wording = Wording(shape, prefix, "other", event_of(body), matters=vocabulary.matters(body))
    if (wording.matters or (takes_any and "0" in body)) and not _LISTING.match(body):
        wording = _with_template(wording)
    return wording._replace(kind=_kind(wording, body))


def _kind(wording: Wording, body: str) -> Kind:
    indented = wording.shape[wording.prefix.end].isspace()
    if wording.event or (wording.measures and (len(wording.numbers) > 1 or not indented)):
        return "other"
    if configs.is_dump(body) and (configs.is_literal(body) or not indented):
        return "dump"
    if configs.is_title(body):
        return "title"
    if configs.is_entry(body) and not wording.prefix.from_library and "|bar|" not in wording.text:
        is_position = len(wording.numbers) > 1 and vocabulary.starts_with_position(body)
        return "other" if is_position else "entry"
    return "filler" if _FILLER.match(wording.shape, wording.prefix.end) else "other"


def _with_template(wording: Wording) -> Wording:
    shape, at = wording.prefix.text, wording.prefix.end
    pieces: list[str] = []
    numbers: list[NumberSpan] = []
    names: list[Span] = []
    measures = False

    def add_words(end: int, name_start: int, has_names: bool = wording.matters) -> None:
        """Add the text up to `end`. Its digits count from `name_start` on, and after an @."""
        words = shape[at:end].replace("{}", "{ }")
        if "0" in words:
            letters = list(words)
            for place in (at + n for n, letter in enumerate(words) if letter == "0"):
                is_name = has_names and (place >= name_start or shape[place - 1] == "@")
                names.extend([(place, place + 1)] * is_name)
                letters[place - at] = NAME_DIGITS if is_name else "*"
            words = "".join(letters)
        pieces.append(words)

    for token in _TOKEN.finditer(shape, at):
        if token["name"]:
            continue
        key = vocabulary.find_key(shape[at : token.start()])
        name_start = at if "@[" in shape[at : token.start()] else at + key.start
        is_header = token["bar"] and len(re.findall(r"  \S", shape[at : token.start()])) > 2
        name_start = at if is_header else name_start if token["number"] else token.start()
        is_pair = key.explicit and "." in (token["number"] or "")  # as in `errD0: 1.25`
        add_words(token.start(), name_start, wording.matters or is_pair)
        if token["bar"]:
            found = [it for it in ("done", "count", "total", "elapsed") if token[it]]
            numbers += [NumberSpan(token.span(it), is_clock=it == "elapsed") for it in found]
            count = "{}/{}" if token["total"] else "{}"
            pieces.append(f" |bar| {count}" + " [{}" * bool(token["elapsed"]))
        elif token["clock"]:
            numbers.append(NumberSpan(token.span("clock"), "s", is_clock=True))
            pieces.append("{}")
        elif token["number"]:
            numbers.append(_number_span(token, key.text))
            pieces.append("{}")
            is_whole = token["number"] == "0"
            names_metric = vocabulary.is_plain_metric if is_whole else vocabulary.is_metric
            measures |= names_metric(key.text) and (
                len(numbers) > 1 or token.end() < len(shape) or vocabulary.is_bare_metric(key.text)
            )
        elif token["skipped"]:
            pieces.append("…")
        at = token.end()
        if measures and _INTERRUPTION.match(shape, at):
            shape = shape[:at]
            break
    # A line with no number may be a table's header, whose names need their digits.
    is_header = not numbers and len(shape) - at < 400
    add_words(len(shape) if is_header else at + _MAX_ENDING, at if is_header else len(shape))
    text = _RULER.sub("…", "".join(pieces))
    if (measures or len(numbers) > 2) and (tag := _TAG.search(text)) and NAME_DIGITS not in tag[0]:
        text = text[: tag.start("tag")]
    text = _PASSING.sub("", text)
    text = re.sub(r"(?<=\S) *\t\s*| {2,}", "  ", text).strip()
    return wording._replace(text=text, numbers=(*numbers,), names=(*names,), measures=measures)


def _number_span(token: re.Match[str], key: str) -> NumberSpan:
    span = token.start("sign" if token["sign"] else "number"), token.end("number")
    unit = token["unit"] or token["spaced"] or ""
    if unit == "G" or (unit in _SCALES and vocabulary.MEMORY.search(key)):
        return NumberSpan(span, f"{unit.rstrip('B')}B")
    return NumberSpan(span, "", _SCALES[unit]) if unit in _SCALES else NumberSpan(span, unit)


def repeated_opening(wording: Wording) -> str | None:
    """Return how a line starts, if it starts so again, as when `print` left out its line end."""
    if not wording.measures or len(wording.numbers) < 4:
        return None
    opening = wording.shape[wording.prefix.end : wording.numbers[1].span[0]].strip()
    is_placed = opening.startswith("[0]") or vocabulary.starts_with_position(opening)
    return opening if is_placed and wording.shape.count(opening) > 1 and len(opening) > 9 else None
