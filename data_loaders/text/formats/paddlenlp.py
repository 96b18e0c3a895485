"""PaddleNLP, whose evaluation line may name its split only at the end."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="PaddleNLP",
    signature=r"global step 0[/0]{0,2}, epoch: 0, batch: |eval done total",
    rename=lambda key: "time" if key == "total" else key,
    rules=(LineRule(r".*eval done total ?: ", split="eval"),),
    sample=(
        "global step 20/900, epoch: 0, batch: 19, rank_id: 0, loss: 0.52, speed: 4.1 step/s\n"
        "acc and f1: 0.77, eval done total : 12.5 s\n"
    ),
    expected={"train step loss": [0.52], "eval epoch acc_and_f1": [0.77]},
)
