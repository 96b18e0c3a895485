"""The charts' colours, each as a CSS `light-dark()` pair.

So one figure serves both themes: assets/base.js picks one of each pair just before plotly draws.
Train and eval are blue and orange, which colour-blind eyes tell apart.
"""

import json
import re
from typing import Any

# These four, and those of train and eval, match the stylesheet's.
INK = "light-dark(#1c2536, #e4e9f2)"
MUTED = "light-dark(#59657a, #9aa7bb)"
CARD = "light-dark(#ffffff, #171d29)"
ALARM = "light-dark(#c22f3e, #ff8590)"
GRID = "light-dark(rgba(28,37,54,0.07), rgba(228,233,242,0.08))"
MARK = "light-dark(rgba(225,130,15,0.6), rgba(245,167,66,0.55))"  # for an evaluation with no width
CROWDED_MARK = "light-dark(rgba(225,130,15,0.33), rgba(245,167,66,0.3))"
SPLITS = {"train": "light-dark(#2360e0, #74a9ff)", "eval": "light-dark(#c96a00, #f5a742)"}
BANDS = {
    "train": "light-dark(rgba(35,96,224,0.07), rgba(116,169,255,0.09))",
    "eval": "light-dark(rgba(235,140,20,0.2), rgba(245,167,66,0.2))",
}
LINES = (  # for GPUs, ranks and runs
    INK,
    "light-dark(#009e73, #2fc79b)",
    "light-dark(#cc5fa0, #ec8fc4)",
    "light-dark(#3d9fd6, #63c1f5)",
    "light-dark(#d55e00, #ff8a4c)",
    "light-dark(#5b3fb0, #a993ff)",
    "light-dark(#999933, #d6d05a)",
    "light-dark(#882255, #d65c86)",
    "light-dark(#7d8799, #8e99ad)",
    "light-dark(#0f6b6b, #7fdede)",
)
PAIR = re.compile(r"light-dark\(([#\w(),.]+), ([#\w(),.]+)\)")


def line_color(number: int) -> str:
    return LINES[number % len(LINES)]


def in_light(figure: dict[str, Any]) -> dict[str, Any]:
    """Returns a copy of a figure with the light colour of each pair."""
    return dict(json.loads(PAIR.sub(r"\1", json.dumps(figure))))
