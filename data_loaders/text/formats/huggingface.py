"""The dictionaries that the Hugging Face Trainer prints, with no step of their own."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Hugging Face console",
    signature=r"\{'(?:loss|eval_\w{1,40}|train_runtime)': .{0,2000}'epoch': ",
    rules=(
        LineRule(r"\{'train_runtime': ", {"per": "epoch", "phase": "none"}),
        LineRule(
            r"\{'(?:loss|eval_\w{1,60})': .*'epoch': ", {"per": "step", "counter_kind": "bar"}
        ),
    ),
    sample=(
        " 10%|#   | 10/100 [00:05<00:45,  2.00it/s]{'loss': 1.5, 'learning_rate': 4.5e-05, "
        "'epoch': 0.1}\n"
        "{'eval_loss': 1.25, 'eval_runtime': 3.2, 'epoch': 0.1}\n"
        "{'train_runtime': 50.1, 'train_loss': 1.375, 'epoch': 1.0}\n"
    ),
    expected={"train step loss": [1.5], "eval step loss": [1.25], "train epoch loss": [1.375]},
)
