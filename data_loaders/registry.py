"""Detects a file's format from its first lines."""

from collections.abc import Callable

from wattline.data_loaders.formats.carbontracker import open_carbontracker
from wattline.data_loaders.formats.config_file import open_config_file, open_json_settings
from wattline.data_loaders.formats.delimited import open_delimited
from wattline.data_loaders.formats.dmon import open_dmon
from wattline.data_loaders.formats.job_file import open_job_file
from wattline.data_loaders.formats.json_documents import open_json_array, open_json_columns
from wattline.data_loaders.formats.json_lines import open_json_lines
from wattline.data_loaders.formats.means import WithMeans
from wattline.data_loaders.formats.monitor import open_gpu_tool, open_monitor
from wattline.data_loaders.formats.nvitop import open_nvitop
from wattline.data_loaders.formats.perf_stat import PerfStatParser, open_perf_stat
from wattline.data_loaders.formats.smi_screen import open_smi_screen
from wattline.data_loaders.formats.tegrastats import open_tegrastats
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.text import open_text

# Each returns None for a file in another format. The strictest come first.
FORMATS: list[Callable[[str, ReadContext], Parser | None]] = [
    open_job_file,
    open_config_file,
    open_perf_stat,
    open_carbontracker,
    open_nvitop,
    open_gpu_tool,
    open_json_settings,
    open_json_array,
    open_json_columns,
    open_json_lines,
    open_smi_screen,
    open_dmon,
    open_tegrastats,
    open_delimited,
    open_monitor,
]


def open_parser(head: str, context: ReadContext) -> Parser:
    if context.choices.pattern is None and not context.hints.get("text_log"):
        for open_format in FORMATS:
            if parser := open_format(head, context):
                return parser
    # perf writes to its command's standard error, and so often into the training log.
    return WithMeans(open_text(head, context), PerfStatParser(context, in_log=True))
