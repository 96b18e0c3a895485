"""What `run.json` holds: all that is stored about a run besides its files."""

import secrets
import time
from dataclasses import dataclass, field

from wattline.analysis.kinds import Kind
from wattline.analysis.timeline import Adjustments
from wattline.data_loaders.choices import Choices
from wattline.store.errors import NotFoundError, StoreError

MAX_NAME_CHARS = 200
MAX_NOTE_CHARS = 2_000


def new_id() -> str:
    return secrets.token_hex(6)


@dataclass
class RunFile:
    path: str  # under the run's files/ folder
    id: str = field(default_factory=new_id)  # tells it from an earlier file of the same name
    growing: bool = False
    choices: Choices = field(default_factory=Choices)
    offset_s: float | None = None  # how long after the run's first source it starts
    removed_at: float | None = None  # it can be brought back until it is purged


@dataclass
class PinnedNote:
    text: str
    start: float  # on the run's timeline
    end: float | None = None
    id: str = field(default_factory=new_id)


@dataclass
class StoredRun:
    id: str
    name: str
    created_at: float = field(default_factory=time.time)
    files: list[RunFile] = field(default_factory=list)
    notes: list[PinnedNote] = field(default_factory=list)
    kinds: dict[str, Kind] = field(default_factory=dict)
    gpus: list[str] | None = None
    one_run: bool = False
    origin_s: float | None = None  # the moment that is 0 on the timeline, if not the first
    streamed: bool = False  # a recorder elsewhere may append to its files
    deleted_at: float | None = None  # it can be brought back until it is purged

    @property
    def present(self) -> list[RunFile]:
        return [file for file in self.files if file.removed_at is None]

    @property
    def growing(self) -> bool:
        return any(file.growing for file in self.present)

    def file(self, path: str) -> RunFile:
        for file in self.files:
            if file.path == path:
                return file
        raise NotFoundError("This run has no such file.")

    def adjustments(self, gpus: tuple[str, ...] | None = None) -> Adjustments:
        offsets_s = {file.path: file.offset_s for file in self.files if file.offset_s is not None}
        chosen = gpus or tuple(self.gpus or ())
        return Adjustments(offsets_s, self.one_run, self.kinds, chosen, self.origin_s)


def checked_text(text: str, what: str, max_chars: int) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    if not text:
        raise StoreError(f"The {what} cannot be empty.")
    if len(text) > max_chars:
        raise StoreError(f"The {what} can have at most {max_chars:,} characters.")
    return text
