"""Masks tokens, keys and passwords in all that Wattline derives from a job's files or command.

A value is a secret by its name (`api_key=…`), or by its own look (`hf_…`, a URL's password).
"""

import math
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
_NO_SECRET = re.compile(r"(?is)|none|null|true|false|\*+|--.*|<.*+(?<=>)|-?\d{1,3}|-?\d*+\.\d++")
# What precedes a value: `name=`, `"name": `, `--name ` or `'--name', `.
_NAME = re.compile(
    rf"""(?ix) (?<![\w.-]) (?=[\w.-]*?(?:{_HINT.pattern[4:]})) (?P<name>[\w.-]++)
    (?: ['"]?\ ?(?P<sign>[=:])\ * | ['"],\ ? | \ + ) (?:['"]?(?:bearer|basic|token)\ )?"""
)
_QUOTED_VALUE = re.compile(r"""'([^']{0,999})'?|"([^"]{0,999})"?""")
# It ends before a space, a quote or the next setting (`&page=`), and not in punctuation.
_BARE_VALUE = re.compile(r"""(?:(?![&,;][\w.-]{1,99}=)[^\s'"])*+""")
_PUNCTUATION = ",;&)}]"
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
    elif isinstance(value, str | int) and _is_secret_setting(name, str(value)):
        masked = MASK
    elif isinstance(value, str):
        masked = _without_named_values(_SECRET_TEXT.sub(MASK, value))
    return masked  # type: ignore[no-any-return]


def mask_path(path: str) -> str:
    """Mask a run's name, which a sweep's folder may have made of its settings."""
    return "/".join(map(mask, path.split("/")))


def _is_secret_setting(name: str, value: str) -> bool:
    """Say whether a setting is a secret: by its name, or by a hint in it and a random value."""
    if not _HINT.search(name) or _NO_SECRET.fullmatch(value):
        return False
    return _names_a_secret(name) or bool(_RANDOM.search(value))


def _names_a_secret(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(words) and not _MODEL_TOKEN.search(words))


def _without_named_values(text: str) -> str:
    """Masks the values that follow a secret's name, in time that is linear in the text.

    Values nest, as in `sort_key=https://host/?token=abc`. The inner ones end where the outer
    does, so that end is looked for once, as is the next stretch that looks random.
    """
    parts, done, word_end, bare_end, random_end = [], 0, 0, 0, 0.0
    for found in _NAME.finditer(text):
        if found.start() < done:
            continue
        if quoted := _QUOTED_VALUE.match(text, found.end()):
            (start, end), after = quoted.span(quoted.lastindex or 0), quoted.end()
        else:
            if (start := found.end()) >= word_end and (word := _BARE_VALUE.match(text, start)):
                word_end, bare_end = word.end(), start + len(word[0].rstrip(_PUNCTUATION))
            end = after = max(bare_end, start)
        if random_end <= start:
            random_end = random.end() if (random := _RANDOM.search(text, start)) else math.inf
        # In a sentence, as in "the token has expired", the next word is seldom the value.
        surely_named = found["sign"] or found["name"].startswith("-")
        is_secret = random_end <= end or (surely_named and _names_a_secret(found["name"]))
        if is_secret and not _NO_SECRET.fullmatch(text, start, end):
            parts += [text[done : found.end()], MASK]
            done = after
    return "".join([*parts, text[done:]])
