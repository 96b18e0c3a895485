"""LightGBM, whose keys are `SET's METRIC`."""

import re

from wattline.data_loaders.names import SPLIT_WORDS, words
from wattline.data_loaders.text.rules import Framework, LineRule


def _key(key: str) -> str:
    """A set may be named by its file's path, of which only a split word in the name counts."""
    path, _, metric = key.removeprefix("cv_agg's ").rpartition("'s ")
    name = re.split(r"[/\\]", path)[-1]
    if re.search(r"[./\\]", path):
        name = next((word for word in reversed(words(name)) if word in SPLIT_WORDS), name)
    return f"{name} {metric}".strip()


FORMAT = Framework(
    name="LightGBM",
    signature=r"\[0\]\s{1,9}\S{1,200}'s ",
    rename=_key,
    rules=(LineRule(r"\[0\]\s{1,9}\S{1,200}'s ", {"phase": "train"}, split="eval"),),
    sample=(
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n"
        "[20]\ttraining's auc: 0.85\tvalid_1's auc: 0.77\n"
        "Early stopping, best iteration is:\n"
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n"
    ),
    expected={"train step auc": [0.81, 0.85], "eval step auc": [0.78, 0.77]},
)
