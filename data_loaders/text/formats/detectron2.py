"""Detectron2. Its results are read from the `copypaste` table."""

from wattline.data_loaders.text.rules import Framework, LineRule

FORMAT = Framework(
    name="Detectron2",
    signature=r"d0\.(?:utils\.events|evaluation)|iter: 0  total_loss: ",
    rules=(
        LineRule(r"Start inference on ", {"phase": "eval", "begins": True}, skip=True),
        LineRule(r"Inference done 0/0|Evaluation results for ", {"phase": "eval"}, skip=True),
    ),
    sample=(
        "[03/21 10:00:00] d2.utils.events INFO:  eta: 0:30:00  iter: 19  total_loss: 1.75  "
        "time: 0.4  lr: 0.002  max_mem: 4100M\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: Task: bbox\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: AP,AP50,AP75\n"
        "[03/21 10:00:30] d2.evaluation.testing INFO: copypaste: 20.5,38.25,19.0\n"
    ),
    expected={"train step max_mem_mb": [4100], "eval epoch bbox_ap50": [38.25]},
)
