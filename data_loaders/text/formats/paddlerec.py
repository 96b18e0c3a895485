"""PaddleRec. Its inference lines never say so: only the lines above and the spacing tell."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="PaddleRec",
    signature=(
        r"epoch: 0(?:, batch_id: 0| done), .*(?:reader_cost|epoch time|ins/s|\w:\[)"
        r"|use_gpu: .*\b(?:train|infer)_batch_size: "
    ),
    rules=(
        LineRule(r"use_gpu: .*\btrain_batch_size: ", {"sets_split": "train"}),
        LineRule(r"use_gpu: .*\binfer_batch_size: ", {"sets_split": "eval"}),
        LineRule(r"load model epoch 0", {"sets_split": "eval", "phase": "eval", "begins": True}),
        LineRule(
            r"epoch: 0(?:, batch_id: 0| done), .*\w:\[?(?:-?0|nan)",
            {"sets_split": "train"},
            drop="loss 2$",  # some versions print it again, rounded
        ),
        LineRule(r"epoch: 0, batch_id: 0, (?!.*loss).*avg_reader_cost", {"default_split": "eval"}),
        LineRule(r"epoch: 0 done, (?!.*loss).*epoch time", {"default_split": "eval"}),
    ),
    sample=(
        "2024-03-01 10:00:00,100 - INFO - epoch: 0, batch_id: 0, auc:0.61, loss:[0.69], "
        "avg_reader_cost: 0.002 sec, avg_batch_cost: 0.25 sec, avg_samples: 512.0, ips: "
        "2048.0 ins/s\n"
        "2024-03-01 10:00:09,100 - INFO - epoch: 0 done, auc: 0.64,loss:[0.55], epoch time: "
        "9.0 s\n"
        "2024-03-01 10:00:11,000 - INFO - load model epoch 0\n"
        "2024-03-01 10:00:12,100 - INFO - epoch: 0, batch_id: 0, auc: 0.66, avg_reader_cost: "
        "0.001 sec, avg_batch_cost: 0.05 sec, avg_samples: 512.0, ips: 10240.0 ins/s\n"
    ),
    expected={
        "train step loss": [0.69],
        "train step reader_cost": [0.002],
        "train epoch auc": [0.64],
        "eval step auc": [0.66],
    },
)
