"""The plotly-resampler app that Wattline is compared with. It runs in `.venv-peer`.

python benchmarks/peer_app.py FILE PORT
"""

import sys

import plotly.graph_objects as go
from dash import Dash, dcc
from plotly.subplots import make_subplots
from plotly_resampler import FigureResampler
from pyarrow import csv

ROWS = ("power", "memory", "utilization", "temperature")


def main(path: str, port: str) -> None:
    frame = csv.read_csv(path).to_pandas()
    frame = frame[frame["gpu_id"] >= 0]
    elapsed_s = (frame["timestamp"] - frame["timestamp"].iloc[0]).dt.total_seconds().to_numpy()
    figure = FigureResampler(make_subplots(rows=len(ROWS), shared_xaxes=True))
    for row, name in enumerate(ROWS, 1):
        values = frame[name].to_numpy()
        figure.add_trace(go.Scatter(name=name), hf_x=elapsed_s, hf_y=values, row=row, col=1)
    figure.update_layout(width=1000, height=560, showlegend=False)
    figure.update_layout(margin={"l": 50, "r": 16, "t": 28, "b": 28}).update_yaxes(fixedrange=True)
    app = Dash(__name__)
    app.layout = dcc.Graph(id="chart", figure=figure)
    figure.register_update_graph_callback(app, "chart")
    app.run(host="127.0.0.1", port=int(port))


if __name__ == "__main__":
    main(*sys.argv[1:])
