"""What a line with no metric says of the lines below it, going by its words."""

import re

from wattline.data_loaders.mapping.words import BEST, PROSE, SPLIT_WORD, split_in, split_of_key
from wattline.data_loaders.mapping_rules import Heading, Phase
from wattline.data_loaders.names import SPLIT_WORDS

_FINISHED = re.compile(
    r"(?i)(?:(?:training|optimization) (?:is |has )?(?:complete[ds]?|finished|done|ended|over)"
    r"|(?:finished|done|completed?|end of) training)(?! (?:for |of |the )?(?:epoch|step))\b"
    r"|`Trainer\.fit` stopped|epochs completed in|训练(?:完成|结束)"
    r"|^\W*early.?stop(?!.*(?:count|patience|out of)|\w* ?[:=] ?\{)"
    r"|\bload(?:ed|ing)? (?:the )?best|\bfinal (?:test|eval|result|model|valid)"
)
_RESULTS = re.compile(r"(?i)\b(?:results?|metrics|summary|performance|scores)\b|: *$")
_BEGINS = re.compile(
    r"(?i)\W{0,20}(?:(?:begin|start|starting|running) (?:the |to )?(\w{4,10})"
    r"|(?:now )?(evaluating|validating|testing|(?:evaluate|validate)(?= on )))\b"
)
_NO_HEADING = re.compile(
    r"(?i)\bdata(?!set:)|file|batches|prepar|build|creat|load|size|samples|found|shape|sav|warn|=\w|\w\("
    r"|finished|\bend|done|complete"
)
_ENTRY = re.compile(
    r"(?i)^(?!.*(?:epoch|step|iter|\|bar\|)).*\w ?[:=] *(?:\{\}|(?!dev|val|test)\w+)\W*$"
)
_PLACE = re.compile(r"(?i)epoch|step|iter|round|fold|task|\{\}/\{\}")
_STARTS: dict[str | None, Phase] = {"train": "train starts", "eval": "eval starts", None: "none"}
_ENDS = re.compile(r"(?i)\b(?:end(?:ed|s)?|finished|done|completed?)\b")


def heading_of(text: str) -> tuple[Heading, Phase]:
    """Return what a line with no metric says of those below it, and the phase that it starts."""
    text = re.sub(r"(?i)(?<=[a-z])_(?=results?|metrics|scores|stats)", " ", text)
    length, lists = len(re.findall(r"[^\W\d]++", text)), _RESULTS.search(text)
    if BEST.search(text) and lists and length <= 10 and not re.search(r"(?i)sav|param", text):
        return "best", "none"
    if _FINISHED.search(text) and length <= 20:
        return "finished", "none"
    if BEST.search(text) or _ENTRY.search(text) or PROSE.search(text):
        return "none", "none"
    begins = _BEGINS.match(text)
    started = SPLIT_WORDS.get((begins[1] or begins[2]).lower()) if begins else None
    title = text.partition("|bar|")[0]
    is_short = length <= (10 if lists else 6) and not _NO_HEADING.search(title)
    is_short &= "{}" not in title or bool(lists or _PLACE.search(title))
    if len({split_of_key(it) == "train" for it in SPLIT_WORD.findall(title)}) > 1:
        return "none", "none"
    return (split_in(title) or "none") if started or is_short else "none", _STARTS[started]


def says_end(text: str) -> bool:
    return bool(_ENDS.search(text))
