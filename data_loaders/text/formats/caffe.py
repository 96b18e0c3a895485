"""Caffe, which repeats an iteration's loss among its `Train net output` lines."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Caffe",
    signature=r"solver\.cpp:0\]",
    rules=(LineRule(r"Train net output #0: loss = ", skip=True),),
    sample=(
        "I0321 10:00:00.100000  7 solver.cpp:239] Iteration 100, loss = 1.5\n"
        "I0321 10:00:00.200000  7 solver.cpp:258]     Train net output #0: loss = 1.5 (* 1 = "
        "1.5 loss)\n"
        "I0321 10:00:05.000000  7 solver.cpp:418]     Test net output #0: accuracy = 0.5\n"
    ),
    expected={"train step loss": [1.5], "eval epoch accuracy": [0.5]},
)
