"""The Weights & Biases client, whose closing summary repeats the last values."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Text log",
    signature=r"wandb: ",
    rules=(LineRule(r"wandb: ", skip=True),),
    sample="step 5 loss 0.5\nwandb: Run summary:\nwandb:     loss 0.5\n",
    expected={"train step loss": [0.5]},
)
