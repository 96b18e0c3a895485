"""The Help dialog: the keyboard shortcuts, and how the figures are computed."""

from dash import html

from wattline.analysis.energy.sensor import GAIN_NOTE
from wattline.components.widgets import Node, dialog, table

KEYS = (
    ("Drag", "Zoom into a range; the browser's Back undoes it"),
    ("Shift + drag", "Pan"),
    ("Ctrl + wheel", "Zoom around the pointer"),
    ("W / S, or + / −", "Zoom in or out"),
    ("A / D, or ← / → on the chart", "Pan"),
    (", / .", "Move the crosshair"),
    ("0, or double-click", "Show the whole run"),
    ("N", "Pin a note at the crosshair"),
    ("?", "This help"),
)
METHOD = (
    "Energy is the integral of each GPU's power readings. Gaps in the readings are left out.",
    "Most NVIDIA GPUs report power averaged over the last second, which moves energy into the "
    "next phase. Where phases are marked, Wattline fits that lag and one power for each kind of "
    "phase. The corrected figures are estimates, and add up to the measured total.",
    f"Their ± covers noise and doubt about that model. {GAIN_NOTE}",
)
CHART = (
    "Blue shading is training; orange shading or lines, evaluation. Triangles are checkpoints, "
    "dashed lines restarts, red lines errors, and red crosses NaNs.",
    "A line keeps every spike; zoom in to reach single points. Smoothing applies to per-step "
    "training curves, and the raw curve stays behind it.",
)


def help_dialog() -> Node:
    keys = table("Keys", ["Key", "Action"], ([html.Kbd(key), does] for key, does in KEYS), 2)
    chart = [html.H3("The chart"), *map(html.P, CHART)]
    method = [html.H3("Method", id="method"), *map(html.P, METHOD)]
    return dialog("help", "Help", [keys, *chart, *method])
