"""PaddleClas, which may name the schedule in the key of the learning rate."""

from wattline.data_loaders.text.rules import Framework

FORMAT = Framework(
    name="PaddleClas",
    signature=r"\[(?:Train|Eval)\]\[Epoch 0",
    rename=lambda key: "lr" if key.startswith("lr(") else key,
    sample=(
        "[2024/03/01 10:00:00] ppcls INFO: [Train][Epoch 1/9][Iter: 0/40]lr: 0.1, loss: 4.5, "
        "batch_cost: 0.31s, ips: 206.4 images/sec, eta: 2 days, 1:02:03\n"
        "[2024/03/01 10:00:20] ppcls INFO: [Eval][Epoch 1][Avg]loss: 4.1, top1: 0.12, top5: "
        "0.31\n"
        "[2024/03/01 10:00:20] ppcls INFO: [Eval][Epoch 1][best metric: 0.12]\n"
    ),
    expected={"train step loss": [4.5], "eval epoch top1": [0.12], "eval epoch top5": [0.31]},
)
