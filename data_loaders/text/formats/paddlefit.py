"""Paddle's `Model.fit`, whose evaluation lines look like its training lines."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Paddle Model.fit",
    signature=r"step {1,9}0/0 (?:\[[=>.]{1,80}\] )?- loss: .*s/step",
    rules=(
        LineRule(r"Eval begin\.\.\.", {"sets_split": "eval", "phase": "eval", "begins": True}),
        LineRule(r"Eval samples: 0", {"sets_split": "train", "phase": "eval"}, skip=True),
    ),
    sample=(
        "Epoch 1/2\nstep 90/90 - loss: 0.75 - acc: 0.5 - 12ms/step\n"
        "Eval begin...\nstep 15/15 - loss: 0.625 - acc: 0.75 - 8ms/step\nEval samples: 960\n"
        "Epoch 2/2\nstep 10/90 - loss: 0.5 - acc: 0.625 - 12ms/step\n"
    ),
    expected={"train step loss": [0.75, 0.5], "eval step loss": [0.625]},
)
