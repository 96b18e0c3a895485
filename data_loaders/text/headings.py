"""Reads what a heading says about the lines below it."""

from dataclasses import dataclass
from functools import lru_cache

from wattline.data_loaders.names import SPLIT_WORDS
from wattline.data_loaders.text import vocabulary
from wattline.data_loaders.text.splits import split_word


@dataclass(frozen=True)
class Heading:
    word: str | None = None  # the word in it that names a split
    recap: bool = False
    announces_recap: bool = False  # even a line with a step or an epoch below it is a recap
    results: bool = False  # the numbers below it are measurements, whatever their keys
    lists: bool = False  # it plainly announces results, as `Validation results:` does
    title: str | None = None  # set if it heads a configuration

    @property
    def is_eval(self) -> bool:
        return SPLIT_WORDS.get(self.word or "") == "eval"


NO_HEADING = Heading()


@lru_cache(maxsize=1024)
def read_heading(body: str, placed: bool) -> Heading:
    body = vocabulary.JOINED_TITLE.sub(r"\1 ", body)
    word = split_word(body)
    listing = bool(vocabulary.RESULTS.search(body))
    titled = len(body) < 200 and vocabulary.CONFIG_TITLE.search(body)
    recap = listing and bool(vocabulary.BEST.search(body))
    return Heading(
        word=word,
        recap=recap,
        announces_recap=recap and body.rstrip().endswith(":"),
        results=placed or (listing and word is not None),
        lists=listing and word is not None,
        title=body.strip(" -=*#:({") if titled else None,
    )
