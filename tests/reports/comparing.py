import io

from wattline.reports.compare import compare
from wattline.reports.summary import summarize
from wattline.reports.sweep import NamedSummary, Sweep
from wattline.reports.terminal import Terminal


def compared(runs, baseline=0, metric=None, target=None):
    """The comparison of some pairs of a name and a timeline."""
    sweep = Sweep([NamedSummary(name, summarize(timeline)) for name, timeline in runs], metric)
    timelines = {run: timeline for run, (_, timeline) in zip(sweep.runs, runs, strict=True)}
    return compare(sweep, timelines, baseline, target)


def printed(print_it, *arguments):
    print_it(Terminal(file=(text := io.StringIO()), width=160), *arguments)
    return text.getvalue()
