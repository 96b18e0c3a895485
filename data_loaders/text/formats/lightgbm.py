"""LightGBM, whose keys are `SET's METRIC`."""

import re

from wattline.data_loaders.text.rules import Framework, LineRule


def _key(key: str) -> str:
    return re.sub(r"^cv_agg's |'s(?= )", "", key)


FORMAT = Framework(
    name="LightGBM",
    signature=r"\[0\]\s{1,9}\w{1,40}'s ",
    rename=_key,
    rules=(LineRule(r"\[0\]\s{1,9}\w{1,40}'s ", {"phase": "train"}, split="eval"),),
    sample=(
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n"
        "[20]\ttraining's auc: 0.85\tvalid_1's auc: 0.77\n"
        "Early stopping, best iteration is:\n"
        "[10]\ttraining's auc: 0.81\tvalid_1's auc: 0.78\n"
    ),
    expected={"train step auc": [0.81, 0.85], "eval step auc": [0.78, 0.77]},
)
