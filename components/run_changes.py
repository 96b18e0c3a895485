"""Labelling, moving, merging and deleting runs, one or many, and the Undo that each of them has."""

import getpass
import time
from collections.abc import Sequence
from contextlib import suppress

from dash import html

from wattline.analysis.units import counted, format_duration
from wattline.components.actions import ActionResult, Form, action
from wattline.components.chart.view import Query
from wattline.components.widgets import (
    Node,
    action_button,
    banner,
    button,
    field,
    form_dialog,
    hint,
    native,
    slot,
    table,
)
from wattline.reports.sweep import Sweep
from wattline.server.access import needs_token
from wattline.server.site import current_site
from wattline.store.catalog import ListedRun
from wattline.store.documents import UNDO_S
from wattline.store.errors import NotFoundError, StoreError
from wattline.store.runs.merging import merged_run
from wattline.store.runs.stored_run import DEFAULT_PROJECT, MAX_NAME_CHARS, StoredRun, checked_text
from wattline.store.state.changes import Values

MAX_NAMED_KEYS = 4
COUNTS = {"": None, "yes": True, "no": False}
COUNTS_LABELS = {"": "Unless it failed or stopped short", "yes": "Always", "no": "Never"}


def _project_field() -> Node:
    return field("Project", "project", required=True, list="projects", maxLength=MAX_NAME_CHARS)


def edit_button(run: StoredRun) -> Node:
    """Opens `edit_dialog`, which assets/page.js fills with these values."""
    counts = next(key for key, value in COUNTS.items() if value is run.counts)
    values = {"run": run.id, "name": run.name, "project": run.project, "user": run.user or ""}
    values |= {"tags": ", ".join(run.tags), "counts": counts}
    return button("Edit", data_open="rename", **{f"data_{k}": value for k, value in values.items()})


def edit_dialog(reload: bool = False) -> Node:
    projects = [(name, name) for name in current_site().catalog.projects()]
    fields = [
        field("Name", "name", required=True, maxLength=MAX_NAME_CHARS),
        _project_field(),
        field("User", "user", maxLength=MAX_NAME_CHARS),
        field("Tags, with commas between them", "tags"),
        field("It counts in means and the verdict", "counts", "", options=COUNTS_LABELS),
        native("datalist", {"id": "projects"}, projects),
    ]
    return form_dialog("rename", "Edit the run", fields, "Save", run="", reload="1" * reload)


def tick_bar() -> Node:
    """What can be done to the ticked runs. assets/ticks.js shows it while there are some."""
    controls = [
        slot("tick-count", role="status"),
        button("Clear", "quiet", data_command="untick"),
        button("Compare", "primary", data_command="compare"),
        button("Move", data_open="move-runs"),
        button("Tag", data_open="tag-runs"),
        action_button("count-runs", "Leave out", counts="no"),
        action_button("count-runs", "Count", counts="yes"),
        action_button("merge-runs", "Merge"),
        action_button("delete", "Delete", "danger"),
    ]
    return slot("ticks", "tick-bar card actions", controls, role="group", aria_label="Ticked runs")


def tick_dialogs(project: str) -> list[Node]:
    name = field("New name", "project", project, required=True)
    moving = [_project_field(), hint("A new name makes a new project.")]
    tags = [
        field("Tags to add, with commas between them", "tags"),
        field("Tags to remove", "without"),
    ]
    return [
        form_dialog("rename-project", "Rename the project", [name], "Rename", old=project),
        form_dialog("move-runs", "Move the ticked runs", moving, "Move"),
        form_dialog("tag-runs", "Tag the ticked runs", tags, "Save"),
    ]


def undo_banner(change_id: str) -> Node:
    """Offers to undo the change that the address names."""
    if (change := current_site().changes.find(change_id)) is None:
        return None
    return banner(change.text, action_button("undo", "Undo", change=change_id), style="calm pinned")


def deleted_runs(project: str | None) -> Node:
    """Lists the runs that can still be brought back."""
    rows = [
        [
            listed.name,
            format_duration(max(round((listed.deleted_at or 0) + UNDO_S - time.time(), -2), 0)),
            action_button("restore", "Bring back", run=listed.id),
        ]
        for listed in current_site().catalog.deleted(project)
    ]
    header = ["Run", "Kept for another", None]
    summary = html.Summary(f"Deleted runs ({len(rows):,})", className="hint")
    listing = html.Div(table("Deleted runs", header, rows, 2), className="card")
    return html.Details([summary, listing], className="deleted-runs") if rows else None


def _chosen(submitted: Form) -> list[ListedRun]:
    """The runs that a form names in `run` or, with commas, in `runs`; or else the ticked ones."""
    named = [*submitted.texts("run"), *filter(None, submitted.text("runs").split(","))]
    ids = dict.fromkeys(named or Query(submitted.text("query")).texts("run"))
    if not (runs := current_site().catalog.listing(0, ids)):
        raise NotFoundError("This run was deleted, or merged into another.")
    return runs


def _named(runs: Sequence[ListedRun]) -> str:
    return f"“{runs[0].name}”" if len(runs) == 1 else counted(len(runs), "run")


def _tags(text: str) -> list[str]:
    return [" ".join(tag.split()) for tag in text.split(",") if tag.strip()]


def _changed(text: str, values: Values, **view: object) -> ActionResult:
    return ActionResult(view={"undo": current_site().changes.make(text, values), **view})


def ask_if_anothers(submitted: Form, runs: Sequence[ListedRun], verb: str) -> None:
    """Says whose the runs are before they are deleted or stopped, unless they are the visitor's.

    Only without a token is it known who the visitor is: the server's own user.
    """
    own = None
    with suppress(KeyError, OSError):  # a container's user may have no name
        own = None if needs_token() else getpass.getuser()
    others = [it for it in runs if it.run and it.run.user not in (None, "", own)]
    if users := ", ".join(sorted({str(it.run.user) for it in others if it.run})):
        whose = f"{_named(others)} {'belong' if others[1:] else 'belongs'} to {users}."
        submitted.confirm(whose, f"{verb} {'them' if runs[1:] else 'it'}")


@action("rename")
def _edit(submitted: Form) -> ActionResult:
    (run, *_), text = _chosen(submitted), submitted.text
    fields: dict[str, object] = {"name": text("name")}
    if submitted.has("project"):
        fields |= {"project": text("project"), "user": text("user").strip() or None}
        fields |= {"tags": _tags(text("tags")), "counts": COUNTS.get(text("counts"))}
    done = _changed(f"Edited {_named([run])}.", {run.id: fields})
    return ActionResult(reload=True) if text("reload") else done


@action("move-runs")
def _move(submitted: Form) -> ActionResult:
    site, runs, project = current_site(), _chosen(submitted), _project_name(submitted)
    values = {listed.id: {"project": project} for listed in runs}
    is_whole = values.keys() == set(site.catalog.ids_in(runs[0].project))
    if is_whole and project not in (DEFAULT_PROJECT, *site.catalog.projects()):
        return _renamed(runs[0].project, project)
    return _changed(f"Moved {_named(runs)} to “{project}”.", values, run=None)


@action("rename-project")
def _rename_project(submitted: Form) -> ActionResult:
    old, new = submitted.text("old"), _project_name(submitted)
    if new != old and new in (DEFAULT_PROJECT, *current_site().catalog.projects()):
        raise StoreError(f"There is a project “{new}”. To join it, tick these runs and move them.")
    return _renamed(old, new)


def _project_name(submitted: Form) -> str:
    return checked_text(submitted.text("project"), "project's name", MAX_NAME_CHARS)


def _renamed(old: str, new: str) -> ActionResult:
    """Moves all of a project to a new name: its links, and its deleted and merged runs too."""
    site = current_site()
    values = {it.id: {"project": new} for it in site.library.runs.all() if it.project == old}
    if not values:
        raise NotFoundError("This project was renamed, or its runs were moved.")
    site.links.follow(old, new)
    change_id = site.changes.make(f"Renamed “{old}” to “{new}”.", values)
    return ActionResult(go=site.project_url(new, undo=change_id))


@action("tag-runs")
def _tag(submitted: Form) -> ActionResult:
    runs, added = _chosen(submitted), _tags(submitted.text("tags"))
    removed = _tags(submitted.text("without"))
    if not (added or removed):
        raise StoreError("Give a tag to add or to remove.")
    tags = {it.id: [*(it.run.tags if it.run else ()), *added] for it in runs}
    values = {key: {"tags": [it for it in each if it not in removed]} for key, each in tags.items()}
    return _changed(f"Changed the tags of {_named(runs)}.", values)


@action("count-runs")
def _count(submitted: Form) -> ActionResult:
    runs, counts = _chosen(submitted), COUNTS.get(submitted.text("counts"))
    text = f"{'Left out of' if counts is False else 'Counted in'} means and the verdict"
    return _changed(f"{text}: {_named(runs)}.", {it.id: {"counts": counts} for it in runs})


@action("merge-runs")
def _merge(submitted: Form) -> ActionResult:
    with current_site().library.runs.batch_lock:  # or two who press Merge at once make two runs
        return _merged(submitted)


def _merged(submitted: Form) -> ActionResult:
    site, runs = current_site(), _chosen(submitted)
    if len(runs) < 2:
        raise StoreError("Tick the runs that are attempts of one job: at least two.")
    for listed in runs:
        if listed.summary is None or listed.summary.status.state == "running":
            raise StoreError(f"“{listed.name}” is still running or being read. Merge it later.")
    keys = Sweep(it.named for it in runs).keys
    if keys and not submitted.text("runs"):  # an offer to merge has given its reason
        differ = f"These {len(runs):,} runs differ in {', '.join(keys[:MAX_NAMED_KEYS])}"
        submitted.confirm(f"{differ}, so they may not be attempts of one job.", "Merge them")
    runs.sort(key=lambda it: (it.started_at or 0, (it.summary and it.summary.last_step) or 0))
    whole = merged_run(site.library.runs, [site.library.open(it.id).run for it in runs])
    values: dict[str, dict[str, object]] = {it.id: {"merged": True} for it in runs}
    values[whole.id] = {"unlisted": False, "merged_from": list(values)}
    undo = {whole.id: {"unlisted": True, "merged_from": [], "deleted": True}}
    change_id = site.changes.make(f"Merged {_named(runs)} into “{whole.name}”.", values, undo)
    return ActionResult(go=site.project_url(whole.project, undo=change_id))


@action("delete")
def _delete(submitted: Form) -> ActionResult:
    site, runs = current_site(), _chosen(submitted)
    ask_if_anothers(submitted, runs, "Delete")
    values = {listed.id: {"deleted": True} for listed in runs}
    text = f"Deleted {_named(runs)}. The files are kept for a week."
    view: dict[str, object] = {"undo": site.changes.make(text, values)}
    if submitted.text("leave"):
        return ActionResult(go=site.project_url(runs[0].project or DEFAULT_PROJECT, **view))
    if not submitted.text("compared"):  # a comparison's address keeps the run, for Undo
        view["run"] = [it for it in Query(submitted.text("query")).texts("run") if it not in values]
    return ActionResult(view=view)


@action("undo")
def _undo(submitted: Form) -> ActionResult:
    site, shown = current_site(), Query(submitted.text("query")).text("project")
    before = site.catalog.ids_in(shown) if shown else []
    site.changes.undo(submitted.text("change"))
    if not site.catalog.ids_in(shown) and (moved := site.catalog.listing(0, before[:1])):
        return ActionResult(go=site.project_url(moved[0].project))  # it has its old name back
    return ActionResult("Undone.", view={"undo": None})


@action("restore")
def _restore(submitted: Form) -> ActionResult:
    current_site().library.runs.set_deleted(submitted.text("run"), False)
    reload = bool(submitted.text("reload"))
    return ActionResult("The run is back.", reload=reload, view={"undo": None})
