"""nanoGPT. Its `step` lines are evaluations of both splits, apart from the `iter` losses."""

from wattline.data_loaders.text.rules import Framework, LineRule

_COUNTED = {"per": "step", "counter_kind": "global"}

FORMAT = Framework(
    name="nanoGPT",
    signature=(
        r"iter 0: loss \S{1,12}, time 0\.0ms|step 0: train loss \S{1,12}, val loss \S{1,12}$"
        r"|(?:^|:0 )0 (?:train|val) 0\.0$|train_time:0ms step_avg:"
    ),
    rename=lambda key: f"{key} loss" if key in ("train", "val") else key,
    rules=(
        LineRule(
            r"step 0: train loss \S{1,12}, val loss \S{1,12}$", {"per": "epoch", "phase": "eval"}
        ),
        # Two descendants: build-nanogpt's log.txt, and modded-nanogpt, whose time is a running sum.
        LineRule(r"(?P<counter>0) (?P<key>train) (?P<value>0\.0)$", _COUNTED, "train"),
        LineRule(r"(?P<counter>0) (?P<key>val|hella) (?P<value>0\.0)$", _COUNTED, "eval"),
        LineRule(r"step:0/0 .*train_time:0ms step_avg:", drop="train_time"),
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
