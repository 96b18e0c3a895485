"""llm.c's main.log: `s` is the step, `trl` and `tel` are losses, and `eval` is HellaSwag."""

from wattline.data_loaders.text.rules import Framework, LineRule

_KEYS = {"trl": "train loss", "tel": "val loss", "eval metric": "val hellaswag accuracy"}
_COUNTED = {"per": "step", "counter_kind": "global"}

FORMAT = Framework(
    name="llm.c",
    signature=r"(?:^| )s:0 (?:trl|tel):",
    rename=lambda key: _KEYS.get(key, "grad norm" if key == "norm" else key),
    rules=(
        LineRule(r"s:(?P<counter>0) trl:", _COUNTED, "train", drop="s$"),
        LineRule(r"s:(?P<counter>0) (?:tel|eval):", _COUNTED, "eval", drop="s$"),
    ),
    sample="s:0 tel:9.5\ns:0 eval:0.25\ns:0 trl:9.25 lr:0.000010 norm:4.50\n",
    expected={
        "train step loss": [9.25],
        "train step grad_norm": [4.5],
        "eval step loss": [9.5],
        "eval step hellaswag_accuracy": [0.25],
    },
)
