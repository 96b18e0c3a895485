"""fairseq's training logs: pipes, JSON and the old format."""

from wattline.data_loaders.text.rules import Framework, LineRule

_VALIDATION = {"per": "epoch"}
# An epoch's summary is printed after its validation, so it shows no phase.
_SUMMARY = {"per": "epoch", "phase": "none"}

FORMAT = Framework(
    name="fairseq",
    signature=r"num_updates|valid on '\w{1,40}' subset",
    rules=(
        LineRule(
            r"[\w| ]{0,40}epoch 0 \| valid on '(?P<subset>[^']{1,40})' subset \| ",
            _VALIDATION,
            "eval",
        ),
        LineRule(r'\{"epoch": 0, "train_.*num_updates', _SUMMARY),
        LineRule(r'\{"epoch": 0, "(?!update).*"\w{1,40}_num_updates"', _VALIDATION, "eval"),
        LineRule(r"[\w| ]{0,12}epoch 0 \| loss .*num_updates", _SUMMARY),
    ),
    sample=(
        "2024-03-01 10:00:00 | INFO | train_inner | epoch 001:     50 / 80 loss=9.5, "
        "ppl=724.1, wps=5100, num_updates=50, lr=0.0005, wall=21\n"
        "2024-03-01 10:00:20 | INFO | valid | epoch 001 | valid on 'valid' subset | loss "
        "8.25 | num_updates 80 | best_loss 8.25\n"
        "2024-03-01 10:00:21 | INFO | train | epoch 001 | loss 9.25 | num_updates 80 | wall 42\n"
        '[2024-03-01 10:00:40,000][train_inner][INFO] - {"epoch": 2, "update": 1.25, "loss": '
        '"8.5", "num_updates": "100"}\n'
    ),
    expected={"train step loss": [9.5, 8.5], "train epoch loss": [9.25], "eval epoch loss": [8.25]},
)
