"""PaddleSeg, whose evaluation draws a bar like Keras's."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="PaddleSeg",
    signature=r"\[TRAIN\] epoch: 0, iter: 0/0|\[EVAL\] #Images",
    rules=(LineRule(r"0/0 .{0,80} - batch_cost: ", {"phase": "eval"}, skip=True),),
    sample=(
        "2024-03-01 10:00:00 [INFO]\t[TRAIN] epoch: 3, iter: 200/900, loss: 0.25 | ETA 00:14:35\n"
        "7/7 [======] - 2s 32ms/step - batch_cost: 0.03 - reader cost: 3.5e-04\n"
        "2024-03-01 10:00:09 [INFO]\t[EVAL] #Images: 7 mIoU: 0.75 Acc: 0.875\n"
    ),
    expected={"train step loss": [0.25], "eval epoch miou": [0.75]},
)
