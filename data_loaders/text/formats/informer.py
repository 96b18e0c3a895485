"""Informer and the forecasting code that descends from it, where `Steps` is an epoch's length."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Text log",
    signature=r"Epoch: 0, Steps: 0 \| Train Loss",
    rules=(LineRule(r"Epoch: 0, Steps: 0 \| Train Loss", {"per": "epoch", "counter": None}),),
    sample=(
        "\titers: 100, epoch: 1 | loss: 0.75\n"
        "Epoch: 1, Steps: 266 | Train Loss: 0.5 Vali Loss: 0.625 Test Loss: 0.875\n"
    ),
    expected={"train step loss": [0.75], "train epoch loss": [0.5], "eval epoch loss": [0.625]},
)
