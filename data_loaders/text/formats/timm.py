"""timm, which prints the epoch as `Train: 3`, and each value with its running average."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="timm",
    signature=r"Train: 0 \[ {0,9}0/0",
    rename=lambda key: {"Time": "batch time", "Data": "data time"}.get(key, key),
    rules=(LineRule(r"Train: (?P<epoch>0) \[ {0,9}0/0"),),
    sample=(
        "Train: 0 [  50/200 ( 25%)]  Loss: 5.5 (6.25)  Time: 0.2s, 640.0/s  (0.25s, 512.0/s) "
        " LR: 1.000e-03  Data: 0.01 (0.02)\n"
        "Test: [   0/4]  Time: 0.9 (0.9)  Loss:  5.0 (5.0)  Acc@1:  4.0 ( 4.0)\n"
        "Test: [   4/4]  Time: 0.1 (0.3)  Loss:  5.5 (5.25)  Acc@1:  2.0 ( 3.5)\n"
        "Test (EMA): [   4/4]  Time: 0.1 (0.3)  Loss:  6.5 (6.25)  Acc@1:  1.0 ( 1.5)\n"
    ),
    expected={"train step loss": [5.5], "eval epoch acc@1": [3.5], "eval epoch acc@1_ema": [1.5]},
)
