"""PaddleDetection. Its results are COCO tables."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="PaddleDetection",
    signature=r"ppdet\.",
    rules=(LineRule(r"Eval iter: 0", {"phase": "eval"}, skip=True),),
    sample=(
        "[03/21 10:00:00] ppdet.engine INFO: Epoch: [0] [ 20/80] learning_rate: 0.002 "
        "loss_cls: 1.25 loss: 3.5 eta: 0:10:00 batch_cost: 0.4 data_cost: 0.01 ips: 20.0 "
        "images/s\n"
        "[03/21 10:01:00] ppdet.engine INFO: Best test bbox ap is 0.21.\n"
    ),
    expected={"train step loss": [3.5], "train step lr": [0.002]},
)
