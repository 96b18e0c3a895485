"""The lines of PyTorch's tutorials and examples, which many scripts have copied."""

from wattline.data_loaders.text.rules import Framework, LineRule

_SAMPLES = "Steps are the count in square brackets, which may be of samples rather than batches."

FORMAT = Framework(
    name="Text log",
    signature=r"Train Epoch: 0 \[0/0 \(|\* (?:Acc|Prec)@0 |test images: |\[0, {1,9}0\] ",
    rules=(
        LineRule(r"\* (?:Acc|Prec)@0 ", split="eval"),
        LineRule(
            r"(?P<key>(?:Test )?Accuracy) of the \w{1,9} on the (?:0 )?test images: "
            r"(?P<value>0(?:\.0)?)",
            split="eval",
        ),
        LineRule(
            r"\[(?P<epoch>0), {1,9}(?P<counter>0)\] ", {"per": "step", "counter_kind": "batch"}
        ),
        LineRule(r"(?:\[0\] )?Train Epoch: 0 \[0/0 \(0%\)\]", {"note": _SAMPLES}),
    ),
    sample=(
        "[1,   200] loss: 2.25\n"
        "Train Epoch: 2 [640/6400 (10%)]\tLoss: 1.5\n"
        "Test set: Average loss: 1.25, Accuracy: 750/1000 (75%)\n"
    ),
    expected={"train step loss": [2.25], "eval epoch loss": [1.25], "eval epoch accuracy": [75]},
)
