"""Megatron-LM."""

from wattline.data_loaders.text.rules import Framework

FORMAT = Framework(
    name="Megatron",
    signature=r"consumed samples: |lm loss",
    rename=lambda key: {"lm loss": "loss", "lm loss value": "loss", "lm loss PPL": "ppl"}.get(
        key, key
    ),
    sample=(
        " iteration       10/    5000 | consumed samples:          640 | elapsed time per "
        "iteration (ms): 410.5 | lm loss: 7.250000E+00 | number of nan iterations:   0 |\n"
        " validation loss at iteration 10 | lm loss value: 7.500000E+00 | lm loss PPL: "
        "1.808042E+03 |\n"
    ),
    expected={
        "train step loss": [7.25],
        "train step number_of_nan_iterations": [0],
        "eval step loss": [7.5],
    },
)
