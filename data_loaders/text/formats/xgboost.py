"""XGBoost, whose sets are named `train`, `test` or `validation_0`."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="XGBoost",
    signature=r"\[0\]\s{1,9}\w{1,40}-[\w@.-]{1,40}:-?0",
    rules=(LineRule(r"\[0\]\s{1,9}\w{1,40}-[\w@.-]{1,40}:-?0", {"phase": "train"}),),
    sample=(
        "[10:00:01] [0]\ttrain-auc:0.71\ttest-auc:0.69\n"
        "[10:00:02] [1]\ttrain-auc:0.74\ttest-auc:0.72\n"
    ),
    expected={"train step auc": [0.71, 0.74], "eval step auc": [0.69, 0.72]},
)
