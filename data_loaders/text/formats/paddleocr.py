"""PaddleOCR, which calls an evaluation `cur metric`."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="PaddleOCR",
    signature=r"ppocr INFO|cur metric, ",
    rules=(LineRule(r"cur metric, ", split="eval"),),
    sample=(
        "[2024/03/01 10:00:00] ppocr INFO: epoch: [1/5], global_step: 10, lr: 0.001, loss: "
        "31.5, eta: 0:04:10, max_mem_reserved: 900 MB\n"
        "[2024/03/01 10:00:09] ppocr INFO: cur metric, acc: 0.25, fps: 410.5\n"
        "[2024/03/01 10:00:09] ppocr INFO: best metric, acc: 0.5, fps: 400.5, best_epoch: 1\n"
    ),
    expected={"train step max_mem_reserved_mb": [900], "eval epoch accuracy": [0.25]},
)
