"""A chart that leaves its page: as a picture, in an offline report, or in a notebook.

It is light, and has the axis titles and the legend that the page draws around it or does without.
"""

import math

from wattline.components.chart.figure import CHAR_PX, Figure, Json, Screen, as_text
from wattline.components.chart.palette import in_light

PAPER = Screen(900, y_titles=True)
TIME_TITLES = {"elapsed": "Elapsed time", "clock": "Clock time"}
TIME_UNITS = ("", " (min:s)", " (h:min:s)")  # by the colons in a label
TITLE_PX, LEGEND_ROW_PX, LEGEND_MARK_PX = 30, 20, 45


def picture(figure: Figure, name: str = "") -> Json:
    """Returns a figure that was drawn for PAPER, ready to be saved, with `name` as its title."""
    drawn = _standalone(figure, TIME_TITLES.get(figure.meta["axis"], ""))
    layout, x_axis = drawn["layout"], drawn["layout"]["xaxis"]
    unit = TIME_UNITS[max((it.count(":") for it in x_axis.get("ticktext", ())), default=0)]
    x_axis["title"]["text"] = x_axis["title"]["text"].replace("Elapsed time", f"Elapsed time{unit}")
    if name:
        layout["title"] = {"text": f"<b>{as_text(name, 90)}</b>", "font": {"size": 15}}
        layout["title"] |= {"xref": "paper", "x": 0, "y": 1, "yanchor": "top", "pad": {"t": 10}}
        layout["margin"]["t"] = TITLE_PX
        layout["height"] += TITLE_PX
    return drawn


def zoomable(figure: Figure) -> Json:
    """Returns a figure that was drawn for PAPER, with plotly's own zoom and hover."""
    kind = figure.meta["axis"]
    drawn = _standalone(figure, "Elapsed time" * (kind in TIME_TITLES))
    layout, x_axis = drawn["layout"], drawn["layout"]["xaxis"]
    del layout["width"]
    # Fixed labels would not follow a zoom. In a report, offline.js writes them anew.
    for key in ("tickvals", "ticktext", "tickmode", "dtick", "minorloglabels"):
        x_axis.pop(key, None)
    if timed := kind in (*TIME_TITLES, "folded"):
        x_axis |= {"ticksuffix": " s", "hoverformat": ",.3~f"}
    for line in (it for it in drawn["data"] if "name" in it and "yaxis" in it):
        row = layout[line["yaxis"].replace("y", "yaxis")]["title"]["text"].replace("<br>", " ")
        line["hovertemplate"] = f"%{{y:.5~g}}  <i>{row}</i>"
    x_axis |= {"showspikes": True, "spikemode": "across", "spikethickness": 1}
    layout |= {"hovermode": "x unified", "hoversubplots": "axis"}
    layout["meta"] = {"timed": timed, "timeline": kind in (*TIME_TITLES, "sample")}
    return drawn


def _standalone(figure: Figure, time_title: str) -> Json:
    layout, keys = figure.layout, figure.meta["key"]
    if time_title and not (title := layout["xaxis"]["title"]["text"]).startswith("Elapsed"):
        layout["xaxis"]["title"]["text"] = ""
        figure.add_to_x_title(" · ".join(filter(None, [time_title, title])))
    key_px = max((len(key["name"]) for key in keys), default=0) * CHAR_PX + LEGEND_MARK_PX
    layout["height"] += LEGEND_ROW_PX * math.ceil(len(keys) / max(PAPER.plot_px // key_px, 1))
    layout["legend"] = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    layout["legend"] |= {"x": 0.5, "xanchor": "center", "itemclick": False}
    layout["showlegend"] = layout["xaxis"]["automargin"] = True
    layout["xaxis"]["title"]["standoff"] = 10
    layout["margin"] |= {"l": 64, "b": 56, "autoexpand": True}
    data = [it | {"showlegend": False} for it in figure.data] + keys
    return in_light({"data": data, "layout": layout})
