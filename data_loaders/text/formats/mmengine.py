"""MMEngine and MMCV, which print memory in MB with no unit."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="MMEngine",
    signature=r"(?:Iter|Epoch)\((?:train|val|test)\) | - mm[a-z]{2,12} - ",
    rename=lambda key: "memory MB" if key == "memory" else key,
    rules=(
        LineRule(r"(?:Iter|Epoch)\((?:val|test)\) .*eta: ", {"phase": "eval"}, skip=True),
        LineRule(r"(?:Iter|Epoch)\((?:val|test)\) ", {"per": "epoch", "counter": None}),
    ),
    sample=(
        "2024/03/01 10:00:00 - mmengine - INFO - Iter(train) [ 50/400]  lr: 1.0000e-02  eta: "
        "0:05:00  time: 0.8  data_time: 0.02  memory: 5120  loss: 0.75  decode.loss_ce: 0.5\n"
        "2024/03/01 10:00:09 - mmengine - INFO - Iter(val) [7/7]    aAcc: 81.5  mIoU: 40.25\n"
    ),
    expected={
        "train step memory_mb": [5120],
        "train step loss": [0.75],
        "eval epoch miou": [40.25],
    },
)
