"""The words that name a data split. They are here so that a job need not import the readers."""

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trn", "tr"], "train"),
    **dict.fromkeys(["eval", "evaluate", "evaluating", "evaluation", "dev", "cv"], "eval"),
    **dict.fromkeys(["val", "vali", "valid", "validate", "validating", "validation"], "eval"),
    **dict.fromkeys(["vld", "evl", "holdout", "heldout", "oof"], "eval"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}
