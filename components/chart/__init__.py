"""Draws one view of a run as a plotly figure. It needs no Dash and no server."""
