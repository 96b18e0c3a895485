"""nanoGPT. Its `step` lines are evaluations of both splits, apart from the `iter` losses."""

from data_loaders.text.rules import Format, Rule

FORMAT = Format(
    name="nanoGPT",
    signature=r"iter 0: loss \S{1,12}, time 0\.0ms|step 0: train loss \S{1,12}, val loss \S{1,12}$",
    rules=(
        Rule(r"step 0: train loss \S{1,12}, val loss \S{1,12}$", {"per": "epoch", "phase": "eval"}),
    ),
    sample=(
        "step 0: train loss 4.25, val loss 4.5\niter 0: loss 4.125, time 812.50ms, mfu -100.00%\n"
    ),
    expected={
        "train step loss": [4.125],
        "train step time_ms": [812.5],
        "train epoch loss": [4.25],
        "eval epoch loss": [4.5],
    },
)
