"""CatBoost, which names the sets but not the measure."""

from wattline.data_loaders.text.rules import Framework, LineRule

_KEYS = {"learn": "train metric", "test": "test metric"}

FORMAT = Framework(
    name="CatBoost",
    signature=r"0:\tlearn: ",
    rename=lambda key: _KEYS.get(key, key),
    rules=(LineRule(r"(?P<counter>0):\tlearn: ", {"per": "step", "phase": "train"}, drop="total"),),
    sample="7:\tlearn: 0.5\ttest: 0.625\tbest: 0.6 (5)\ttotal: 80ms\tremaining: 9.5s\n",
    expected={"train step metric": [0.5], "eval step metric": [0.625]},
)
