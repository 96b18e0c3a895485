"""scikit-learn's classification report, of which the overall accuracy is read."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Text log",
    signature=r"accuracy {9,60}0\.0 {2,12}0$",
    rules=(LineRule(r"accuracy {9,60}0\.0 {2,12}0$", {"default_split": "eval"}),),
    sample="Epoch 1: loss 0.5\n    accuracy                           0.75       200\n",
    expected={"eval epoch accuracy": [0.75]},
)
