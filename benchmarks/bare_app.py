"""The least that a Dash app with one graph can be: python benchmarks/bare_app.py PORT."""

import sys

from dash import Dash, dcc

app = Dash(__name__)
app.layout = dcc.Graph(figure={"data": [{"y": [1, 3, 2], "mode": "lines"}]})

if __name__ == "__main__":
    app.run(host="127.0.0.1", port=int(sys.argv[1]))
