"""What the browser shows. Each panel has a file, with its layout beside its callbacks."""

from pathlib import Path

# Resolved, because in a clone this package is reached through a link in wattline/.
ASSETS = Path(__file__).resolve().parents[1] / "assets"
