"""The line grammar. It sees only a line's shape, so it runs once for all lines of that shape."""

import re
from dataclasses import replace
from functools import lru_cache

from wattline.data_loaders.names import SPLIT_WORDS
from wattline.data_loaders.tables import Per
from wattline.data_loaders.text import columns, configs, statistics, vocabulary
from wattline.data_loaders.text.joint_keys import part_joint_keys
from wattline.data_loaders.text.layout import Kind, LineLayout, ValueSpan
from wattline.data_loaders.text.measures import LineMeasures
from wattline.data_loaders.text.pairs import NUMBER, Bar, find_bar, find_pairs, hide
from wattline.data_loaders.text.rules import LineRule, find_formats, find_rule
from wattline.data_loaders.text.splits import split_word
from wattline.data_loaders.text.stamps import RECORDED, group, read_prefix

MAX_SHAPE = 8_000  # characters. A longer line can only be a configuration.
TOO_LONG = f"Lines of over {MAX_SHAPE:,} characters were not searched for metrics."

_FILLER = re.compile(r"[ \t]|[\W_]*+$|[#)\]}]|- ")
_ONLY_POSITION = re.compile(r"(?i)(?:[\W0_]|global|step|iter(?:ation)?|epoch|batch|of)*+")
_RANK = re.compile(
    r"(?i)[\[(]?(?:(?:global.|local.)?rank[ :=_-]{0,2}"
    r"|(?:gpu|worker|process|proc|replica|node|default|cuda:|r)[ _-]?)"
    r"(0)(?:/0)?(?:[\])]:?|[:,]| )(?! {0,3}[:=]? ?0[.%])"
    r"|(0): (?=(?:epoch|step|iter)\W)"
)
_NAMES_SET = re.compile(
    r"(?i)(?:evaluat|validat|test)(?:e|ing|ion) ?: ?(?:dev|val\w{0,7}|test|train)"
)
# A class's name after its score, as in `IoU: 0.5 (road)` and `dice=0.5 organ=liver`.
_LABEL_AT_END = re.compile(
    r"%?[ ,|]{1,3}(?:\((\w{2,30})\)|(?i:class|label|organ|name)[=:] ?(\w+))$"
)
_NEW_RATE = re.compile(
    rf"(?i)\W{{0,9}}(?:[a-z]{{1,12}} ){{0,3}}?(?:learning.rate|lr)"
    rf"(?: [a-z]{{1,12}}){{0,2}} to:? ({NUMBER})\.?$"
)
_TAG = re.compile(r"\[ {0,9}(0)\]")


def read_shape(shape: str, recognised: bool = False) -> LineLayout:
    """Return the layout that all lines of this shape share.

    `recognised` applies a framework's rule even if this line does not have its signature.
    """
    if len(shape) <= MAX_SHAPE:
        return _read_short_shape(shape, recognised)
    prefix = read_prefix(shape[:MAX_SHAPE])
    line = LineLayout(shape=shape, body=prefix.end, stamp=prefix.stamp)
    head = shape[prefix.end : MAX_SHAPE]
    if configs.is_literal(head) and ("Namespace(" in head or configs.is_dump(head)):
        return replace(line, kind="dump")
    return replace(line, note=TOO_LONG)


@lru_cache(maxsize=4096)
def _read_short_shape(shape: str, recognised: bool) -> LineLayout:
    stamp, rank, at, text, from_library = read_prefix(shape)
    line = LineLayout(shape=shape, body=at, stamp=stamp, rank=rank)
    body = text[at:].strip()
    if not body:
        recorded = RECORDED.match(shape)
        return (
            line
            if shape[recorded.end() if recorded else 0 :].strip()
            else _with_kind(line, "blank")
        )
    start = text.index(body, at)
    if statistics.is_statistics(body):
        return _with_kind(line, "statistics")
    if "Namespace(" in body and configs.is_literal(body):
        return _with_kind(line, "dump")
    bar = find_bar(text, start)
    event = vocabulary.event_of(body)
    is_entry = configs.is_entry(body) and not (from_library or bar)
    line = replace(line, event=event, is_entry=is_entry)
    if bar and bar.total and bar.span[0] == start:
        line = replace(line, bar=(bar.done, bar.total))
    rule_match = find_rule(text, start)
    if rule_match and not (recognised or re.search(rule_match.framework.signature, shape)):
        line, rule_match = replace(line, waits_for=rule_match.framework.signature), None
    if not rule_match and (table := columns.read_table_line(line, text, start, bar)):
        return table
    if rule_match:
        line = replace(
            line, counter=group(rule_match.match, "counter"), total=group(rule_match.match, "total")
        )
    if rule_match or bar or is_entry or body.startswith("# ") or vocabulary.may_measure(body):
        shown = hide(text, bar.span) if bar else text
        line = _read_measures(line, shown, start, bar, bool(rule_match))
    if rule_match:
        line = _apply_rule(line, rule_match.rule, rule_match.match)
    frameworks = [rule_match.framework] if rule_match else []
    if line.values and (frameworks := find_formats(shape) or frameworks):
        line = replace(line, format=frameworks[0].name, rename=frameworks[0].rename)
    if frameworks:
        line = replace(line, signatures=tuple(it.signature for it in frameworks))
    skipped = rule_match and rule_match.rule.skip
    return _classify(line, body, bar) if line.kind == "noise" and not skipped else line


def _is_title(body: str) -> bool:
    """Whether a line could be the heading of settings, best results or one split's results."""
    body = vocabulary.JOINED_TITLE.sub(r"\1 ", body)
    length = len(re.findall(r"[^\W0]++", body))
    if vocabulary.RESULTS.search(body) and length <= 10:
        return True
    if vocabulary.CONFIG_TITLE.search(body):
        return length <= 10 and "**kwargs" not in body
    if length > 4 or "0" in body or vocabulary.PROSE.search(body):
        return False
    return bool(split_word(body)) and not re.search(r"(?i)data|files|prepar|build|creat", body)


def _with_kind(line: LineLayout, kind: Kind) -> LineLayout:
    return replace(line, kind=kind)


def _read_measures(
    line: LineLayout, text: str, start: int, bar: Bar | None, has_rule: bool
) -> LineLayout:
    if rate := _NEW_RATE.match(text, start):
        return replace(line, kind="weak", values=(ValueSpan("lr", rate.span(1), may_echo=True),))
    prose = None if has_rule else vocabulary.PROSE.search(text, start)
    text = vocabulary.hide_hosts(text)
    if ranked := _RANK.match(text, start):
        line, start = (
            replace(line, rank=line.rank or ranked.span(ranked.lastindex or 0)),
            ranked.end(),
        )
    tag = _TAG.match(text, start)
    found = LineMeasures(label_start=tag.end() if tag else start)
    found.prose_start = prose.start() if prose else None
    for pair in part_joint_keys(find_pairs(text, found.label_start, len(text))):
        is_old = prose and prose["old"] and pair.span[0] > prose.start()
        if is_old and not found.leads_with_position:
            break  # as in `Resumed at step 9, loss 0.5`
        found.add(pair)
    at = found.position
    line = replace(
        line,
        rank=line.rank or at.rank,
        epoch=at.epoch.span if at.epoch else None,
        counter=line.counter or (at.counter.span if at.counter else None),
        total=line.total or (at.counter.total if at.counter else None),
        counter_kind=at.counter_kind,
        counter_scale=at.counter_scale,
        label=None if has_rule or bar else found.label,
        note=found.note,
    )
    if bar:
        line = replace(line, redrawn=True)
        if not line.counter:
            line = replace(line, counter=bar.done, total=bar.total, counter_kind="batch")
    if tag and (line.counter or line.epoch):
        line = replace(line, rank=line.rank or tag.span(1))
    elif tag:
        line = replace(line, counter=tag.span(1), counter_kind="step")

    has_position = line.counter or line.epoch
    clear_position = found.leads_with_position or bar or has_rule
    if has_position and (found.has_metric or (found.has_fraction and clear_position)):
        line = replace(line, kind="metrics", values=tuple(found.values), per=_per(line, found))
        return line if has_rule or bar else _with_usual_split(line)
    if has_position and not prose and not bar and _is_heading(text[start:], found):
        counted = _ONLY_POSITION.fullmatch(text, start)
        return replace(line, kind="heading", counter=line.counter if counted else None)
    line = replace(line, epoch=None, counter=None, total=None)
    return _without_position(line, text[start:], found)


def _with_usual_split(line: LineLayout) -> LineLayout:
    """Guess eval for a line that has only scores. A learning rate shows that it is training."""
    keys = [value.key for value in line.values if value.split != "eval"]
    is_eval = vocabulary.suggest_eval(keys) and not any(map(vocabulary.is_learning_rate, keys))
    return replace(line, default_split="eval") if is_eval else line


def _per(line: LineLayout, found: LineMeasures) -> Per:
    whole_epoch = found.position.epoch is not None and found.position.epoch.is_whole
    return "epoch" if whole_epoch and not line.counter else "step"


def _is_heading(body: str, found: LineMeasures) -> bool:
    """Whether a line with a position and no measurement gives the position of the next ones."""
    if found.position.epoch:
        singular = not found.position.epoch.key.endswith("s")
        short = len(re.findall(r"[^\W0]{2,}", body)) <= 7
        return singular and short and not re.search(r"(?i)\bload|best|_epoch", body)
    return bool(found.position.counter_key) and bool(_ONLY_POSITION.fullmatch(body))


def _without_position(line: LineLayout, body: str, found: LineMeasures) -> LineLayout:
    """Classify a line that has numbers but no step or epoch."""
    values = tuple(value for value in found.values if not value.is_tally)
    plain = any(vocabulary.is_plain_metric(value.key) for value in values)
    if found.has_metric and (plain or not configs.is_dump(body)):
        line = replace(line, kind="loose", values=values)
        label = values and _LABEL_AT_END.match(line.shape, values[-1].span[1])
        if label and not (vocabulary.PROSE.search(label[0]) or vocabulary.BEST.search(label[0])):
            line = replace(line, label=label.span(label.lastindex or 0))
        return _with_usual_split(line)
    is_lone = len(found.values) == 1 and found.has_fraction
    is_entry = line.is_entry or configs.is_entry(body.lstrip(" \t#*>"))
    if is_lone and (is_entry or vocabulary.is_learning_rate(found.values[0].key)):
        return replace(line, kind="weak", values=values)
    return line


def _apply_rule(line: LineLayout, rule: LineRule, match: re.Match[str]) -> LineLayout:
    """Correct a line's layout by the framework rule that matched it."""
    if rule.skip:
        silent = replace(line, kind="noise", values=(), epoch=None, counter=None)
        return replace(silent, **rule.sets)
    values = line.values
    if span := group(match, "value"):
        values = (ValueSpan(match["key"], span, match.span("key")),)
    if rule.drop:
        values = tuple(it for it in values if not re.match(rule.drop, it.key + it.suffix))
    if rule.never_negative:
        values = tuple(replace(v, never_negative=v.key == rule.never_negative) for v in values)
    if rule.split:
        values = tuple(
            it if it.split and it.split_stated else replace(it, split=rule.split) for it in values
        )
    line = replace(
        line,
        kind="metrics" if values else line.kind,
        values=values,
        epoch=group(match, "epoch") or line.epoch,
        subset=group(match, "subset"),
    )
    return replace(line, **rule.sets)


def _classify(line: LineLayout, body: str, bar: Bar | None) -> LineLayout:
    """Decide what kind of line this is, given that it has no measurement and no position."""
    if line.event:
        return line
    if bar:
        word = split_word(line.shape[line.body : bar.span[0]])
        return replace(line, phase=SPLIT_WORDS[word]) if word else line
    indented = line.shape[line.body].isspace()
    if configs.is_dump(body) and (configs.is_literal(body) or not indented):
        return _with_kind(line, "dump")
    if body.startswith(("Traceback ", 'File "')):
        return line
    begins = None if line.is_entry and not body.endswith(":") else vocabulary.BEGINS.match(body)
    if begins and (word := (begins["verb"] or begins["doing"]).lower()) in SPLIT_WORDS:
        return replace(line, kind="heading", phase=SPLIT_WORDS[word], begins=True)
    if line.is_entry and not _NAMES_SET.fullmatch(body):
        return _with_kind(line, "entry")
    if _is_title(body):
        return _with_kind(line, "heading")
    return _with_kind(line, "filler") if _FILLER.match(line.shape, line.body) else line
