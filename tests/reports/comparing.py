import io
from copy import copy

from wattline.reports.compare import Comparison
from wattline.reports.summary import Summary
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.terminal import Terminal


def comparison(runs, baseline=0, metric=None, target=None):
    """The comparison of some pairs of a name and a timeline."""
    sweep = Sweep([NamedSummary(name, Summary(timeline)) for name, timeline in runs], metric)
    timelines = {run: timeline for run, (_, timeline) in zip(sweep.runs, runs, strict=True)}
    return Comparison(sweep, timelines, baseline, target)


def compared(*arguments, **options):
    return comparison(*arguments, **options).to_json()


def changed(summary, **values):
    vars(summary := copy(summary)).update(values)
    return summary


def printed(print_it, *arguments):
    print_it(Terminal(file=(text := io.StringIO()), width=160), *arguments)
    return text.getvalue()
