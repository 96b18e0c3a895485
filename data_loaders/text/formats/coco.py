"""The table that pycocotools prints for any detector."""

import re

from wattline.data_loaders.text.rules import Framework, LineRule


def _short(key: str) -> str:
    """`AP50`, `AR small`, `AR@10` and so on."""
    parts = re.match(r"(A.)\) @\[ IoU=0\.(\d+)(:?).*area= *(\w+) .*maxDets= *(\d+)", key)
    if not parts:
        return key
    measure, overlap, is_range, area, detections = parts.groups()
    name = (
        measure + ("" if is_range else overlap) + ("" if detections == "100" else f"@{detections}")
    )
    return name if area == "all" else f"{name} {area}"


FORMAT = Framework(
    name="Text log with COCO results",
    signature=r"Average (?:Precision|Recall) {1,9}\(A[PR]\)",
    rename=_short,
    rules=(
        LineRule(
            r"Average \w{1,9} {1,9}\((?P<key>A[PR]\) @\[[^\]]{1,80})\] = (?P<value>-?0\.0)",
            {"per": "epoch"},
            split="eval",
        ),
    ),
    sample=(
        " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.301\n"
        " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.502\n"
        " Average Recall     (AR) @[ IoU=0.50:0.95 | area= small | maxDets=100 ] = 0.203\n"
    ),
    expected={
        "eval epoch ap": [0.301],
        "eval epoch ap50": [0.502],
        "eval epoch ar_small": [0.203],
    },
)
