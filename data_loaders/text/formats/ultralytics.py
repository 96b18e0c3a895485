"""The Ultralytics console. Its tables need no rule."""

from wattline.data_loaders.text.rules import Framework

FORMAT = Framework(
    name="Ultralytics console",
    signature=r"GPU_mem",
    sample=(
        "      Epoch    GPU_mem   box_loss   cls_loss  Instances       Size\n"
        "        1/9      2.5G      1.75       3.5         40        640:  50%|#  | 1/2 "
        "[00:01<00:01,  1.0it/s]\r        1/9      2.5G       1.5      3.25         31        "
        "640: 100%|###| 2/2 [00:02<00:00,  1.0it/s]\n"
        "      Class     Images  Instances      Box(P          R      mAP50  mAP50-95): "
        "100%|###| 1/1 [00:01<00:00,  1.0it/s]\n"
        "        all         16         70        0.5       0.25      0.375      0.125\n"
    ),
    expected={
        "train epoch box_loss": [1.5],
        "train epoch gpu_mem_gb": [2.5],
        "eval epoch map50_95": [0.125],
    },
)
