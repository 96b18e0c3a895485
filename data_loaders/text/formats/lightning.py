"""Lightning's progress bar, and its table of test results."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Lightning console",
    signature=r"v_num=|│ {1,60}(?:test|val)[\w/]{1,60} {1,60}│",
    rules=(LineRule(r"│ {1,60}(?P<key>(?:test|val)[\w/]{1,60}) {1,60}│ {1,60}(?P<value>-?0\.0) "),),
    sample=(
        "Epoch 0:  50%|##  | 1/2 [00:01<00:01,  1.00it/s, v_num=3, train_loss=0.9]\rEpoch 0: "
        "100%|####| 2/2 [00:02<00:00,  1.00it/s, v_num=3, train_loss=0.8]\rEpoch 0: "
        "100%|####| 2/2 [00:03<00:00,  0.70it/s, v_num=3, train_loss=0.8, "
        "val_loss=0.85]\rEpoch 1:  50%|##  | 1/2 [00:01<00:01,  1.00it/s, v_num=3, "
        "train_loss=0.7, val_loss=0.85]\n"
        "│    test_acc    │    0.75    │\n"
    ),
    expected={
        "train step loss": [0.9, 0.8, 0.7],
        "eval step loss": [0.85],
        "eval epoch accuracy": [0.75],
    },
)
