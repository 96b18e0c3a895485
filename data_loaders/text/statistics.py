"""Facts that take several lines: fairseq's dataset statistics, and an nvidia-smi table."""

import re
from typing import Any

from wattline.data_loaders.tables import Fact

_LANGUAGE = r"[| ]{0,4}\[(?P<language>[\w.-]{1,40})\] "
_DICTIONARY = re.compile(_LANGUAGE + r"Dictionary: (?P<types>\d{1,18}) types", re.I)
_DATASET = re.compile(
    _LANGUAGE
    + r"(?P<path>.{1,1000}?): (?P<sentences>\d{1,18}) sents, (?P<tokens>\d{1,18}) tokens, "
    r"(?P<unknown>\d{1,3}(?:\.\d{1,20})?(?:e[-+]?\d{1,2})?)% replaced"
)
_SMI = re.compile(
    r"\| NVIDIA-SMI \S{1,20} {1,40}Driver Version: (?P<driver>[\d.]{1,20})"
    r"(?: {1,40}CUDA Version: (?P<cuda>[\d.]{1,20}))?"
)


def is_statistics(body: str) -> bool:
    return any(pattern.match(body) for pattern in (_DICTIONARY, _DATASET, _SMI))


class StatisticsReader:
    def __init__(self) -> None:
        self._dictionary: tuple[str, int] | None = None

    def read(self, body: str, line: int) -> Fact | None:
        if match := _DICTIONARY.match(body):
            self._dictionary = (match["language"], int(match["types"]))
        elif match := _SMI.match(body):
            versions = {"Driver Version": match["driver"], "CUDA Version": match["cuda"]}
            return Fact("config", "nvidia-smi", versions, line)
        elif match := _DATASET.match(body):
            language, types = self._dictionary or (None, None)
            values: dict[str, Any] = {
                "language": None if match["language"] == "None" else match["language"],
                "dictionary_types": types if language == match["language"] else None,
                "sentences": int(match["sentences"]),
                "tokens": int(match["tokens"]),
                "unk_percent": float(match["unknown"]),
            }
            return Fact("dataset", match["path"], values, line)
        return None
