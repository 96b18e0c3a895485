"""The files that the cases read. Each is written on first use, and kept."""

import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import traces
from benchmarks.traces import Trace

ROOT = Path(__file__).resolve().parents[1]
CORE_TRACE = ROOT.parent / "shared/samples/core/finetune-power.csv"

ROWS_10M = Trace(1_000_000)
ROWS_100M = Trace(10_000_000)
ROWS_2GB = Trace(4_000_000)
FOUR_ROWS = Trace(8_000_000, gpus=1, interval_ticks=8, four_readings=True)
# Train and eval alternate, so that no two intervals merge into one block.
MILLION_BLOCKS = Trace(1_000_000, cycle=(1, 1))
THOUSAND_BLOCKS = Trace(1_000_000, interval_ticks=1_000, cycle=(1, 1))
CORE_SIZED = Trace(2_915, gpus=1)


class Inputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def trace(self, trace: Trace) -> Path:
        return self.file(f"trace-{zlib.crc32(repr(trace).encode()):08x}.csv", trace.pieces)

    def smi_csv(self, rows: int) -> Path:
        return self.file(f"smi-{rows}.csv", lambda: traces.smi_csv(rows))

    def paddlerec_log(self, lines: int) -> Path:
        return self.file(f"paddlerec-{lines}.log", lambda: traces.paddlerec_log(lines))

    def core_trace(self) -> tuple[Path, str]:
        """The file, and what to call it."""
        if CORE_TRACE.exists():
            return CORE_TRACE, "the core trace (8,745 rows)"
        return self.trace(CORE_SIZED), "a generated stand-in for the core trace (8,745 rows)"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the inputs' disk, since the system's may be in memory."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)

    def file(self, name: str, pieces: Callable[[], Iterator[bytes]]) -> Path:
        path = self.folder / name
        if not path.exists():
            print(f"  writing {path}", file=sys.stderr)
            partial = path.with_suffix(".partial")
            with partial.open("wb") as file:
                file.writelines(pieces())
            partial.rename(path)
        return path

    def files(self, name: str, contents: Callable[[], Iterator[tuple[str, bytes]]]) -> Path:
        """A folder of files, each given with its path in the folder."""
        folder = self.folder / name
        if not folder.exists():
            print(f"  writing {folder}", file=sys.stderr)
            partial = folder.with_suffix(".partial")
            for path, content in contents():
                (partial / path).parent.mkdir(parents=True, exist_ok=True)
                (partial / path).write_bytes(content)
            partial.rename(folder)
        return folder
