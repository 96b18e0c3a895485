"""Names the columns of a curve that was downloaded from TensorBoard, as CSV or JSON."""

import re
from pathlib import PurePosixPath

from wattline.data_loaders import names
from wattline.data_loaders.formats.dialect import header_names
from wattline.data_loaders.parser import ReadContext

HEADER = ["Wall time", "Step", "Value"]
# The Scalars tab saves `run-RUN-tag-TAG.csv`, and the Time Series tab `RUN.csv`. A browser turns
# slashes into underscores, and numbers a second download.
_NAME = re.compile(r"(?:run-(?P<run>.*?)-tag-)?(?P<tag>.*?)(?: ?\(\d+\))?(?:\.(?:csv|json|gz))*")


def download_names(header: list[str], context: ReadContext) -> list[str]:
    """Return the header, with `Value` replaced by what the file's name says of the curve."""
    named = _NAME.fullmatch(PurePosixPath(context.path).name)
    is_download = {name.lower() for name in HEADER} <= {name.lower() for name in header}
    if not is_download or not named or "Value" in (context.choices.metrics or ()):
        return header
    run, tag = named["run"] or named["tag"], named["tag"]
    if not (named["run"] or names.names_curve(tag)) or names.role_of(tag):
        tag = "Value"
    splits = [word for word in names.words(run) if names.split_of(word)]
    curve = f"{splits[-1]}/{tag}" if splits and not names.split_of(tag) else tag
    renamed = {"value": curve, "step": "epoch" if tag.startswith("epoch_") else "Step"}  # Keras's
    return header_names([renamed.get(name.lower(), name) for name in header])
