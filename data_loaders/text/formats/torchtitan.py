"""torchtitan. Pipeline stages other than the last print a negative loss."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="torchtitan",
    signature=r"\[titan\]|memory: {1,9}0\.0GiB\(",
    rules=(LineRule(r"step: {1,9}0 .*memory: {1,9}0\.0GiB\(", never_negative="loss"),),
    sample=(
        "[rank0]:[titan] 2024-03-01 10:00:00,100 - root - INFO - step:  1  loss: -1.0000  "
        "memory:  9.50GiB(12.00%)  tps: 2,048  mfu: 8.50%\n"
        "[rank1]:[titan] 2024-03-01 10:00:00,100 - root - INFO - \x1b[31mstep:  1  \x1b[32mloss: "
        "11.5000  memory: 12.25GiB(15.50%)  tps: 2,048  mfu: 8.50%\x1b[39m\n"
    ),
    expected={
        "train step loss": [11.5],
        "train step memory_gib": [9.5, 12.25],
        "train step tps": [2048, 2048],
    },
)
