"""What `run.json` holds: all that is stored about a run besides its files."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from wattline.analysis.clocks.alignment import Alignment
from wattline.analysis.clocks.moments import Moment
from wattline.analysis.kinds import Kind
from wattline.analysis.timeline import Adjustments
from wattline.data_loaders.choices import Choices
from wattline.recorder.job_file import MAX_TAGS, RunLabels
from wattline.recorder.joining import RecorderIdentity
from wattline.store.documents import FORMAT_VERSION, json_adapter, new_id
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.options.given import merged, without

MAX_NAME_CHARS = 200
MAX_NOTE_CHARS = 2_000
DEFAULT_PROJECT = "Loose runs"  # for runs that came with no project, which may be unrelated
EXAMPLES_PROJECT = "Simulated examples"


@dataclass
class RunFile:
    """One file of a stored run, and how the user wants it read."""

    path: str  # under the run's files/ folder
    id: str = field(default_factory=new_id)  # tells it from an earlier file of the same name
    growing: bool = False
    choices: Choices = field(default_factory=Choices)
    offset: dict[str, float] | None = None  # the user's shift of its clock: a `clocks.Offset`
    offset_s: float | None = None  # format 1's offset, until it is converted
    removed_at: float | None = None  # it can be brought back until it is purged
    caveat: str | None = None  # a warning about how Wattline itself obtained the file
    # Set if it is a GPU log of many runs. Files with the same value are parsed once for all.
    shared_as: str | None = None
    grows_elsewhere: bool = False  # it is a link to a watched file's copy
    attached: bool = False  # it came with many runs and is no log of any: kept, but never read
    origin: str | None = None  # its name in the dropped folder that it came in
    unconverted: bool = False  # its `choices.plots` and `choices.series` are format 2's
    given: Choices | None = None  # those of its choices that an option or a wattline.yaml gave

    def offset_among(self, names: Mapping[str, str]) -> dict[str, float] | None:
        """Return its offset for another run, which has some of its run's files under new names."""
        return {names[it]: by for it, by in (self.offset or {}).items() if it in names} or None

    def give(self, choices: Choices) -> None:
        """Apply `--set` and the like, replacing the last such options. Empty ones do nothing."""
        if choices not in (Choices(), self.given):
            self.choices = merged(without(self.choices, self.given or Choices()), choices)
            self.given = choices


@dataclass
class PinnedNote:
    """A user's note. `start` and `end` are where it was pinned; its moments say where it is now."""

    text: str
    start: float
    end: float | None = None
    id: str = field(default_factory=new_id)
    moment: Moment | None = field(default=None, compare=False)
    end_moment: Moment | None = field(default=None, compare=False)

    def tie_to(self, alignment: Alignment) -> None:
        self.moment = Moment.of(alignment, self.start)
        self.end_moment = None if self.end is None else Moment.of(alignment, self.end)

    def renamed(self, names: Mapping[str, str]) -> "PinnedNote":
        """Return it for another run, which has some of its files under these new names."""
        start, end = (it and it.renamed(names) for it in (self.moment, self.end_moment))
        return replace(self, moment=start, end_moment=end)

    def placed(self, alignment: Alignment) -> "PinnedNote | None":
        """Return the note at its place on a timeline, or None if its files have been removed."""
        if self.moment is None or not self.moment.times:
            return self
        if (start := self.moment.on(alignment)) is None:
            return None
        end = self.end_moment.on(alignment) if self.end_moment else None
        return replace(self, start=start, end=end if end is not None and end > start else None)


@dataclass
class StoredRun:
    """A run's files and all that the user has said about it. No figure is stored here."""

    id: str
    name: str
    created_at: float = field(default_factory=time.time)
    project: str = DEFAULT_PROJECT
    user: str | None = None  # a label, not an account
    script: str | None = None
    tags: list[str] = field(default_factory=list)
    origin: str | None = None  # its name in the folder where it was found; renaming leaves it
    counts: bool | None = None  # whether it is ranked, if the user has said so
    files: list[RunFile] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)  # paths of former files, until deleted
    notes: list[PinnedNote] = field(default_factory=list)
    kinds: dict[str, Kind] = field(default_factory=dict)
    gpus: list[str] | None = None
    job_start: Moment | None = None  # set by the user; otherwise worked out from the files
    job_end: Moment | None = None
    length: tuple[float, str] | None = None  # the job's, if the user gave it: (50, "epoch")
    one_run: bool = False
    origin_s: float | None = None  # the moment that is 0 on the timeline, if not the first
    streamed: bool = False  # a recorder elsewhere may append to its files
    recorders: list[RecorderIdentity] = field(default_factory=list)  # those that joined by a key
    deleted_at: float | None = None  # it can be brought back until it is purged
    name_settings: dict[str, Any] = field(default_factory=dict)  # as its folder's name stated them
    # The name of the dropped folder that it came in. Empty if an earlier release did not note it.
    folder: str | None = None
    paths_id: str | None = None  # stands for the PATHs of the command that stored it
    layout: list[str] = field(default_factory=list)  # the templates that gave its files, if any
    kept_whole: bool = False  # the user said that it is one run, though it looks like many
    # The runs that replaced it. Unless it is deleted, they are those of a split that was cut short.
    split_into: list[str] = field(default_factory=list)
    # The runs that it was merged from, and for those, that they were. They are hidden but kept, so
    # that their folder does not add them anew, and are deleted with it.
    merged_from: list[str] = field(default_factory=list)
    merged: bool = False
    unplaced: bool = False  # it is from before projects, and has not been given one yet
    resting: bool = False  # its watched logs do not grow, but are so new that they may yet
    unlisted: bool = False  # it only holds watched logs that other runs show
    # The files that format 1 counted its offsets and notes from, until those are converted.
    format_1_files: list[str] | None = None
    version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        for file in self.files if self.version < 3 else ():
            file.unconverted = bool(file.choices.plots or file.choices.series)
        self.unplaced |= self.version < 3
        self.version = FORMAT_VERSION
        untied = any(note.moment is None for note in self.notes)
        untied |= any(file.offset_s is not None for file in self.files)
        if untied and self.format_1_files is None:
            self.format_1_files = [file.path for file in self.present]

    def check_labels(self) -> None:
        """Tidy the name, project, user and tags, and refuse those that cannot be stored."""
        self.name = checked_text(self.name, "name", MAX_NAME_CHARS)
        self.project = checked_text(self.project, "project's name", MAX_NAME_CHARS)
        self.user = checked_text(self.user, "user's name", MAX_NAME_CHARS) if self.user else None
        self.tags = list(dict.fromkeys(checked_text(it, "tag", MAX_NAME_CHARS) for it in self.tags))
        if len(self.tags) > MAX_TAGS:
            raise StoreError(f"A run can have at most {MAX_TAGS} tags.")

    def take_labels(self, job_header: bytes) -> None:
        """Take the user, script, name, project and tags that a job file's first line states.

        Only the first recorder's count, so that a later attempt undoes no edit. Labels that cannot
        be stored are no reason to refuse a recording.
        """
        with suppress(ValueError, StoreError):
            stated: RunLabels = json_adapter(RunLabels).validate_json(job_header)
            if self.user:
                return
            # The project of a folder that the recording lay in says less than its own does.
            was_given = self.project != DEFAULT_PROJECT and not self.origin
            labelled = replace(
                self,
                name=stated.name_instead_of(self.name),
                project=self.project if was_given else stated.project or self.project,
                user=stated.user,
                script=stated.script[:MAX_NAME_CHARS] or self.script,
                tags=[*self.tags, *stated.tags],
            )
            labelled.check_labels()
            vars(self).update(vars(labelled))

    @property
    def listed_in(self) -> str | None:
        """The project whose page has it, if only among the deleted runs."""
        return None if self.unlisted or self.merged else self.project

    @property
    def present(self) -> list[RunFile]:
        """The files that are read."""
        return [file for file in self.files if file.removed_at is None and not file.attached]

    @property
    def attachments(self) -> list[RunFile]:
        return [file for file in self.files if file.removed_at is None and file.attached]

    @property
    def growing(self) -> bool:
        return any(file.growing for file in self.present)

    def file(self, path: str) -> RunFile:
        for file in self.files:
            if file.path == path:
                return file
        raise NotFoundError("This run has no such file.")

    def adjustments(self, gpus: tuple[str, ...] | None = None) -> Adjustments:
        offsets = {file.path: file.offset for file in self.present if file.offset}
        chosen = gpus or tuple(self.gpus or ())
        return Adjustments(
            offsets,
            self.one_run,
            self.kinds,
            chosen,
            self.origin_s,
            (self.job_start, self.job_end),
            tuple(file.path for file in self.present if file.shared_as),
            self.name_settings,
            self.length,
            bool(self.layout),
        )


def checked_text(text: str, what: str, max_chars: int) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    if not text:
        raise StoreError(f"The {what} cannot be empty.")
    if len(text) > max_chars:
        raise StoreError(f"The {what} can have at most {max_chars:,} characters.")
    return text
