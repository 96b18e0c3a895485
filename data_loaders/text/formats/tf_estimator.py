"""TensorFlow's Estimator, which reports an evaluation as `Saving dict for global step N`."""

from wattline.data_loaders.text.rules import Framework, LineRule

_DICT = r"Saving dict for global step (?P<counter>0): "

FORMAT = Framework(
    name="TensorFlow Estimator",
    signature=r"Saving dict for global step 0: ",
    rules=(LineRule(_DICT, {"per": "step", "counter_kind": "global"}, "eval"),),
    sample=(
        "INFO:tensorflow:loss = 0.75, step = 100 (2.5 sec)\n"
        "INFO:tensorflow:Saving dict for global step 120: auc = 0.5, global_step = 120, "
        "loss = 0.625\n"
    ),
    expected={"train step loss": [0.75], "eval step loss": [0.625], "eval step auc": [0.5]},
)
