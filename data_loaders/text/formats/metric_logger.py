"""The MetricLogger of torchvision's references, which DETR, DeiT, MAE and many others copy."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Text log",
    signature=r"Averaged stats: |Total time: 0:0:0",
    # Only this line tells that the `Averaged stats` below it are of an evaluation.
    rules=(
        LineRule(r"(?:Test|Val\w{0,7}|Eval): .{0,30}Total time: ", {"kind": "heading"}, skip=True),
    ),
    sample=(
        "Epoch: [0]  [9/10]  eta: 0:00:01  lr: 0.001  loss: 2.5 (2.75)  time: 0.3\n"
        "Epoch: [0] Total time: 0:00:03 (0.3 s / it)\n"
        "Averaged stats: lr: 0.001  loss: 2.5 (2.75)\n"
        "Test: Total time: 0:00:01 (0.1 s / it)\n"
        "Averaged stats: loss: 3.5 (3.25)\n"
    ),
    expected={"train step loss": [2.5], "train epoch loss": [2.75], "eval epoch loss": [3.25]},
)
