"""Splits a line's shape into its numbers, each with the key and the other words before it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wattline.data_loaders.names import SPLIT_WORDS
from wattline.data_loaders.text.layout import Span
from wattline.data_loaders.text.stamps import group

NUMBER = r"[-+]?(?:(?:0(?:,0){0,6}(?:\.0)?|\.0)(?:[eE][-+]?0)?|(?i:nan|inf(?:inity)?)\b)"
SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "B": 1e9}
_UNIT = (
    r"%|[KMGT]i?B|[kmg]b|[KkMGB]|[muµn]?s|secs?|seconds?|mins?|minutes?|h|hours?|dB|W|轮"
    r"|[A-Za-z]{0,12} ?/ ?(?:s|sec|second)|m?s ?/ ?[a-z]{1,8}"
)
_NUMBER = re.compile(
    r"(?:(?<![A-Za-z0_@.])(?<![A-Za-z0]-)(?<![Tt]op )(?<!@0\.0:)"
    r"|(?<=[Ee]poch)|(?<=[Ss]tep|[Ii]ter)|(?<=\b[Ee]p))"
    r"(?!(?<=[A-Za-z]\()0\.0[^()]{0,20}\) ?[:=] ?0)"  # part of a key, as in `mAP(0.5) = 45.1`
    rf"(?!(?<=of )nan [a-z])(?P<number>(?>{NUMBER}))(?!\.0)"
    r"(?:(?: {0,9}/ {0,9}| of )(?P<total>0(?:,0){0,6})(?![.,]?0))?"
    # After a space, a would-be unit that has a value of its own is the next key.
    rf"(?:(?P<unit>{_UNIT})(?![\w/])| (?P<spaced>{_UNIT})(?![\w/]| {{0,9}}[:=]| {{1,9}}[-+]?0)"
    r"|(?![A-Za-z_]))"
)
_WRAPPER = re.compile(r"\b(?:tensor|array|Array|tf\.Tensor|np\.float0)\(")
_NOT_NUMBERS = re.compile(
    r"(?<![\w.@])0:0(?::0)?(?!\.0)|(?<![\w.])0:0:0\.0|(?<![\w.])0-0-0|\b0[hm] ?0[ms](?: ?0s)?\b"
    r"|(?<![^\s'\"=(])(?:[.~]{0,2}/|--|https?:)[A-Za-z/][^\s,'\"]*+(?!'s )"
    # A place in the source code, and syslog's `host program[pid]:`.
    r"|(?<![\w./-])[\w./-]{1,80}\.(?:py|cc|cpp|cu|lua|jl|sh)\b"
    r"(?:(?::[\w<>]{1,40}(?=:))?(?:[:(\[]|\W{1,3}line\W{0,2}| L) ?0(?![./]))?"
    r"|(?<!\S)[\w.-]{1,60} (?:python0?|bash|srun|torchrun)\[0\]:"
    r"|device='[\w:]{1,12}'|grad_fn=<\w{1,40}>|shape=\(\)|dtype=[\w.]{1,20}"
)
_BAR = re.compile(
    r"(?:0%\|[^|]{0,1000}+\| {0,9}(?P<done>0)/(?P<total>0)|(?<![\w.])(?P<count>0)it)"
    r" \[0:0[^,\]]{0,40}(?:, [^,\]]{0,40})?"
    r"|0% [━─╸]{1,80} (?P<done_>0)/(?P<total_>0)[^,]{0,40}"
)
# Read from right to left: key characters, a note in brackets, or a lone space.
_KEY_REVERSED = re.compile(
    r"(?:[\w@%+/.'-]|\)(?:[^()]|\)[^()]{0,9}\(){0,24}\(|:(?=0\.0@)| (?![ .]|- ))*+"
)
_LEAD_IN = re.compile(
    r"(?i)\b(?:done|finished|completed?|with|results?|summary|took|got)\b ?|^ ?(?:\(.*\)|and) "
    r"|(?-i:(?<= )is )"
)
_LINK = re.compile(
    r"(?i)(?: (?:so far|now|is|was|are|of|reached|reaches|equals?(?: to)?|c[ao]mes? to))+$"
)
# The number comes before its word, as in `Trained 500 batches`.
_COUNTED = re.compile(r"(?i) (batch|step|iteration|iter|epoch)e?s\b(?![ :=#\[]*0)")
_COUNTING = re.compile(r"(?i)(?:^|\b(?:trained|after|processed|ran))$")
_SPLIT_AFTER = re.compile(
    r"(?i) ?[(\[](\w{3,10})[)\]](?= *(?:[,;|]|$))"
    r"| on (?:the )?(\w{3,10})(?: ?set| data)?(?= *(?:[,;|.]|$))"
)


@dataclass(frozen=True)
class KeyedNumber:
    label: str  # the words between the last number and this one's key
    key: str
    key_span: Span
    explicit: bool  # a colon or an equals sign joins key and number
    number: str
    span: Span
    total: Span | None  # as in `3/10`
    unit: str
    opener: str  # the bracket just before the number, if any
    linked: bool = False  # a word such as `is` joins key and number
    split_after: str = ""  # as in `0.8 (val)` and `0.8 on the test set`

    @property
    def is_whole(self) -> bool:
        return self.number.replace(",0", "") == "0"


@dataclass(frozen=True)
class Bar:
    span: Span
    done: Span
    total: Span | None


def find_bar(text: str, start: int) -> Bar | None:
    """Find a tqdm progress bar. Its span ends where the `key=value` postfix begins."""
    if not (match := _BAR.search(text, start)):
        return None
    done = group(match, "done") or group(match, "done_") or match.span("count")
    return Bar(match.span(), done, group(match, "total") or group(match, "total_"))


def hide(text: str, span: Span) -> str:
    """Blank out a span with separators, so that the positions of the rest stay the same."""
    return text[: span[0]] + "|" * (span[1] - span[0]) + text[span[1] :]


def find_pairs(text: str, start: int, end: int) -> Iterator[KeyedNumber]:
    text = _WRAPPER.sub(lambda match: " " * len(match[0]), text)
    text = _NOT_NUMBERS.sub(lambda match: "|" * len(match[0]), text)
    for match in _NUMBER.finditer(text, start, end):
        gap = text[start : match.start()]
        head = gap.rstrip(" \t[('\"#`")
        explicit = head.endswith((":", "=", "\N{FULLWIDTH COLON}"))
        head = head.rstrip(":=\N{FULLWIDTH COLON} \t'\"")
        if link := _LINK.search(head[-24:]):
            head = head[: -len(link[0])]
        key = _key(head)
        left, after = len(head) - len(key), match.end()
        counted = match["number"].replace(",0", "") == "0" and _COUNTED.match(text, after)
        if counted and _COUNTING.search(key) and not explicit:
            key, after = counted[1], counted.end()
        split = _SPLIT_AFTER.match(text, after)
        word = (split[1] or split[2]).lower() if split else ""
        after = split.end() if split and word in SPLIT_WORDS else after
        yield KeyedNumber(
            label=head[:left],
            key=key,
            key_span=(start + left, start + len(head)),
            explicit=explicit,
            number=match["number"],
            span=match.span("number"),
            total=group(match, "total"),
            unit=match["unit"] or match["spaced"] or "",
            opener=last if (last := gap.rstrip()[-1:]) in "([" else "",
            linked=bool(link),
            split_after=word if word in SPLIT_WORDS else "",
        )
        start = after


def _key(head: str) -> str:
    """Return the key that `head` ends with, or an empty string."""
    match = _KEY_REVERSED.match(head[:-101:-1])
    key = match[0][::-1] if match else ""
    if head[: len(head) - len(key)].endswith("=") and not key.startswith(" "):
        key = key.partition(" ")[2] or key  # its first word is the value of the key before
    key = _LEAD_IN.split(key)[-1].lstrip(" -.'/+%")
    return key if any(map(str.isalpha, key)) and not key.startswith("0.0") else ""
