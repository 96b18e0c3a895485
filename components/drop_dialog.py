"""The dialog that shows which runs a dropped folder's files form. assets/upload.js fills it."""

from dash import html

from wattline.components.widgets import (
    Node,
    button,
    dialog,
    hint,
    labelled,
    native,
    slot,
    text_input,
)


def drop_dialog() -> Node:
    example = "{model}/gpu-{seed}.csv\n{model}/train-{seed}.log"
    templates = {"name": "layout", "rows": 3, "placeholder": example, "spellCheck": False}
    explained = hint(
        "One template a line, from inside the folder. {key} matches part of a name and becomes a "
        "setting, and * matches anything. Files with the same settings are one run."
    )
    layout = [
        html.Summary("Change which files make a run"),
        labelled("Layout", native("textarea", templates)),
        explained,
    ]
    interval = text_input("interval_s", kind="number", min=0)
    untimed = hint("These GPU logs have no times, so they give no energy without it.")
    answers = [
        button("Open as many runs", "primary", data_answer="many"),
        button("Add to that project", data_answer="same"),
        button("Open as one run", data_answer="one"),
    ]
    body = [
        slot("drop-summary", role="status"),
        slot("drop-runs", "found-runs"),
        html.Details(layout, id="drop-layout"),
        slot("drop-interval", "", [labelled("Seconds between readings", interval), untimed]),
        labelled("Project", text_input("project")),
        slot("drop-question", "banner"),
        html.Div(answers, className="answers"),
    ]
    return dialog("many-runs", "This looks like many runs", body)
