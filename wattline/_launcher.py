"""The console script: finds the dashboard's modules, then runs the command line."""

import importlib
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).resolve().parent
    nested = package / "_dashboard"
    # A wheel nests the dashboard in this package; a checkout keeps it beside the package.
    sys.path.insert(0, str(nested if nested.is_dir() else package.parent))
    importlib.import_module("cli").main(prog_name="wattline")
