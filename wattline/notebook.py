"""The Python API: a run's tables, report and chart, with no server and nothing stored."""

import base64
import io
import os
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from wattline.analysis.energy.cost import Tariff, given_rates
from wattline.analysis.timeline import Adjustments, Timeline
from wattline.components.chart.run_figure import standalone_figure
from wattline.components.chart.view import View
from wattline.reports.export import data_frame
from wattline.reports.report import build_report
from wattline.reports.report_text import print_report
from wattline.reports.sweep import FIGURES, Sweep
from wattline.reports.sweep_table import runs_frame
from wattline.reports.terminal import Terminal
from wattline.store.errors import InputError, input_errors
from wattline.store.options.given import Answers, ChoicesByGlob, parse_settings, read_mapping
from wattline.store.options.layout import parse_layout
from wattline.store.paths.many_runs import summarize_apart
from wattline.store.paths.one_run import name_of, read_paths

Settings = Mapping[str, object] | Iterable[str]


class Run:
    """A run that `wattline.read` has read. Each part is worked out when it is first used."""

    def __init__(self, name: str, timeline: Timeline, tariff: Tariff) -> None:
        self._name, self._timeline, self._tariff = name, timeline, tariff

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each reading of each GPU."""
        return data_frame(self._timeline, "samples")

    @cached_property
    def host(self) -> pd.DataFrame:
        """A row for each power reading of the CPU or the RAM."""
        return data_frame(self._timeline, "host")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each point of each loss, score or other series."""
        return data_frame(self._timeline, "metrics")

    @cached_property
    def phases(self) -> pd.DataFrame:
        """A row for each interval of each phase, with its time and energy."""
        return data_frame(self._timeline, "phases")

    @cached_property
    def report(self) -> dict[str, Any]:
        """What `wattline report --json` prints."""
        return build_report(self._timeline, self._tariff)

    def figure(self) -> Figure:
        """The timeline, with train and eval shaded. Long curves keep their lows and highs."""
        drawn = standalone_figure(self._timeline, (), View(), lambda _quantity: None)
        if drawn is None:
            raise InputError(f"{self._name} has no readings or curves to draw.")
        traces = [{key: _unpacked(value) for key, value in it.items()} for it in drawn["data"]]
        return Figure(traces, drawn["layout"] | {"template": "none"})

    def __repr__(self) -> str:
        """The summary that `wattline report` prints."""
        text = io.StringIO()
        out = Terminal(file=text, width=100, color_system=None, force_jupyter=False)
        print_report(out, self._name, self.report)
        return text.getvalue().rstrip()

    def _repr_html_(self) -> str:
        return f'<pre style="line-height:1.3">{escape(repr(self))}</pre>'


def read(
    *paths: str | os.PathLike[str],
    gpus: Iterable[int | str] | int | str | None = None,
    one_run: bool = False,
    set: Settings | None = None,
    mapping: str | os.PathLike[str] | None = None,
    **rates: Any,
) -> Run:
    """Read files and folders as one run, as `wattline report` does.

    `gpus` names the GPUs that count, as in `[0, 1]`. `one_run` confirms that files with no common
    clock are one run. `set` says how files are read, as in `{"power.csv:power": "draw"}` or
    `["interval_s=1"]`, and `mapping` is the path of a mapping's file. The `rates` for money and CO2
    are `price`, `currency`, `co2_per_kwh` (in grams) and `pue`.
    Bad input raises `wattline.InputError`.
    """
    if not paths:
        raise InputError("Name at least one file or folder to read.")
    files = [Path(path).expanduser() for path in paths]
    chosen = () if gpus is None else tuple(filter(None, _comma_list(gpus).split(",")))
    adjustments = Adjustments(one_run=one_run, gpus=chosen)
    with input_errors(), ExitStack() as stack:
        answers = Answers(by_glob=_choices(set, mapping))
        with input_errors(ValueError):
            tariff = given_rates(**rates)
        timeline = stack.enter_context(read_paths(files, adjustments, answers))
        run = Run(name_of(files), timeline, tariff)
        # Long columns lie in a temporary folder, which must last as long as the run.
        weakref.finalize(run, stack.pop_all().close)
    return run


def read_runs(
    folder: str | os.PathLike[str],
    set: Settings | None = None,
    mapping: str | os.PathLike[str] | None = None,
    layout: Iterable[str] | str | None = None,
    **rates: Any,
) -> pd.DataFrame:
    """Read a folder, an archive or a tracker's store into a row for each run.

    The columns are those of `wattline runs --csv`. A run that cannot be read has its cause under
    `problem`. `set`, `mapping` and the `rates` are as for `read`. `layout` is one template or
    several, as in `"{model}/gpu-{seed}.csv"`. Bad input raises `wattline.InputError`.
    """
    with input_errors(ValueError):
        tariff = given_rates(**rates)
    with input_errors():
        answers = Answers(by_glob=_choices(set, mapping), layout=parse_layout(layout or ()))
        summaries = summarize_apart(Path(folder).expanduser(), answers)
    table = runs_frame(Sweep(summaries, tariff=tariff)).infer_objects()
    return table.astype({name: float for name in FIGURES if name in table})


def _choices(settings: Settings | None, mapping: str | os.PathLike[str] | None) -> ChoicesByGlob:
    if isinstance(settings, Mapping):
        settings = [f"{key}={_comma_list(value)}" for key, value in settings.items()]
    rules = read_mapping(Path(mapping).expanduser().open("rb"), mapping) if mapping else None
    return parse_settings([settings] if isinstance(settings, str) else settings or (), rules)


def _comma_list(value: object) -> str:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return ",".join(map(str, value)) if several else str(value)  # type: ignore[call-overload]


def _unpacked(value: Any) -> Any:
    """A trace's packed array as a NumPy array, which a notebook can work with."""
    if not (isinstance(value, dict) and "bdata" in value):
        return value
    shape = [int(size) for size in value.get("shape", "-1").split(",")]
    return np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"]).reshape(shape)
