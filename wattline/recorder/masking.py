"""Masks tokens, keys and passwords in all that Wattline derives from a job's files or command.

A value is a secret by its name (`api_key=…`), or by its own look (`hf_…`, a URL's password).
"""

import re
from typing import Any, TypeVar

MASK = "***"

T = TypeVar("T")

# Whatever has such a name is a secret. Names are matched in lower case, with `_` between words.
_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret(?!ar)|credential|webhook|(api|access|private|account)_?key"
    r"|(token|(^|_)(auth|authorization|cookie|pass|notify)|(wandb|openai|hf|license)_key)$"
)
_MODEL_TOKEN = re.compile(
    r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|special|image|video|audio|per)_token$"
)
# Such a name may as well be `sort_key` or `token_file`, so its value must also look random.
_HINT = re.compile(r"(?i)token(?!i[sz])|key|auth|sig|pass|secret|cred|hook|cookie|notify|login")
_RANDOM = re.compile(
    r"(?i)(?=[a-z]{0,32}\d)(?=\d{0,32}[a-z])[a-z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}"
)
_NO_SECRET = re.compile(r"(?i)|none|null|true|false|\*+|--.*|<.*>|-?\d{1,3}|-?\d*\.\d+")
# As in `name=value`, `"name": "value"`, `--name value` and `['--name', 'value']`.
_NAMED_VALUE = re.compile(
    rf"""(?ix) (?<![\w.-]) (?=[\w.-]*?(?:{_HINT.pattern[4:]})) (?P<name>[\w.-]++)
    (?: ['"]?\ ?(?P<sign>[=:])\ * | ['"],\ ? | \ + ) (?:['"]?(?:bearer|basic|token)\ )?
    (?=(?P<value> '[^']{{0,999}}'? | "[^"]{{0,999}}"? |
        (?:(?![&,;][\w.-]{{1,99}}=)[^\s'"]){{0,999}} [^\s'",;&)}}\]] ))"""
)
_SECRET_TEXT = re.compile(
    r"(?<=://)(?:[^\s/]{1,999}(?=@)|[\w.-]+:(?!\d*\W*$)[^\s/]{1,999}$)"  # or cut off before its @
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}|(?<=-u )[\w.@-]+:\S+"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=/api/webhooks/)[\w/-]+|(?<=telegram\.org/bot)[\w:-]+"
    r"|\b(?:hf_|gh[opsur]_)[A-Za-z\d]{20,}|\b(?:AKIA|ASIA)[A-Z\d]{16}\b"
    r"|(?<![\w-])(?:sk-|github_pat_|glpat-|xox[abprs]-|AIza|wandb_v1_|eyJ)[\w.-]{20,}"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*)"
)


def mask(value: T, name: str = "") -> T:
    """Return a text, or settings at any depth, with `***` in the place of each secret.

    `name` is the value's own, if it has one. `max_tokens`, `tokenizer` and `eos_token` are kept.
    """
    masked: Any = value
    if isinstance(value, dict):
        masked = {key: mask(item, f"{name}.{key}") for key, item in value.items()}
    elif isinstance(value, list | tuple):
        # In a command's words, an option names the word after it.
        names = [
            it if isinstance(it, str) and re.fullmatch(r"-[\w.-]+", it) else name for it in value
        ]
        items = map(mask, value, [name, *names])
        masked = list(items) if isinstance(value, list) else tuple(items)
    elif isinstance(value, str | int) and _is_secret(name, str(value)):
        masked = MASK
    elif isinstance(value, str):
        masked = _without_named_values(_SECRET_TEXT.sub(MASK, value))
    return masked  # type: ignore[no-any-return]


def _is_secret(name: str, value: str, surely_named: bool = True) -> bool:
    if not _HINT.search(name) or _NO_SECRET.fullmatch(value):
        return False
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    by_name = surely_named and _SECRET_NAME.search(words) and not _MODEL_TOKEN.search(words)
    return bool(by_name or _RANDOM.search(value))


def _without_named_values(text: str) -> str:
    parts, done = [], 0
    for found in _NAMED_VALUE.finditer(text):
        # In a sentence, as in "the token has expired", the next word is seldom the value.
        surely_named = bool(found["sign"]) or found["name"].startswith("-")
        value = found["value"].strip("'\"")
        if found.start() >= done and _is_secret(found["name"], value, surely_named):
            parts += [text[done : found.end()], MASK]
            done = found.end("value")
    return "".join([*parts, text[done:]])
