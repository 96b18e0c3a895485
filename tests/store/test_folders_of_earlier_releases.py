"""tests/data/folder-v* hold each stored format, written from simulated logs.

Every later version must pass these tests. For a new format, add a folder: never change these.
"""

import shutil

import pytest

from tests.server.clients import KEY, bare_app, energy_j, ok, send
from tests.serving import ROOT
from tests.store.logs import power_csv
from tests.store.sweeps import write
from tests.store.test_dropping_again import drop
from tests.store.test_folders_of_runs import listed
from tests.store.test_layouts import watch
from tests.two_sweeps import clicks, images
from wattline.analysis.findings.warnings import data_warnings
from wattline.store.catalog import Catalog
from wattline.store.library import Library
from wattline.store.runs.stored_run import DEFAULT_PROJECT, PinnedNote

RUN, STREAM, UPLOAD = "ac3252e192fa", "c3c37d77bb4a", "/api/uploads/8bfddeedf017"


@pytest.fixture
def served(tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "folder-v1", tmp_path / "data")
    return bare_app(tmp_path / "data")


def test_a_run_opens_with_all_that_was_set(served):
    report = ok(served[0].test_client().get(f"/api/runs/{RUN}/report"))
    assert [source["name"] for source in report["sources"]] == ["gpu/power.csv", "train.log"]
    assert report["gpu"]["energy_j"] == 1_000_000  # its power was declared to be in kW
    assert report["alignment"] == "manual"
    assert ("train_step", "eval") in [(p["name"], p["kind"]) for p in report["phases"]]
    run = served[1].library.runs.get(RUN)
    assert (run.name, run.gpus, run.one_run) == ("Simulated run", ["0"], True)
    assert run.notes == [PinnedNote("Warm-up ends", 2, 4, "83d5a633df93")]
    assert run.file("old.csv").removed_at


def test_the_token_and_the_link_work(served):
    client, proxied = served[0].test_client(), {"X-Forwarded-For": "192.0.2.1"}
    ok(client.get("/api/runs", headers=proxied | {"Authorization": "Bearer example-token"}))
    assert client.get("/s/example-link", headers=proxied).status_code == 200
    ok(client.get(f"/api/runs/{RUN}/report", headers=proxied))
    assert served[1].links.find("example-link").query == "x=step"


def test_the_stream_and_the_upload_resume(served):
    client, size = served[0].test_client(), len(power_csv(5))
    found = ok(client.post("/api/streams", json={"key": KEY}))
    assert (found["id"], found["sizes"]) == (STREAM, {"gpu.csv": size})
    send(client, f"/api/streams/{STREAM}", "gpu.csv", power_csv(), size)
    assert energy_j(client, STREAM) == 1000
    send(client, UPLOAD, "power.csv", power_csv(), size)
    assert energy_j(client, ok(client.post(f"{UPLOAD}/commit"))["id"]) == 1000


def test_format_1s_offset_and_note_are_where_they_were(served):
    opened = served[1].library.open(RUN)
    assert opened.timeline.metrics[0].curve.span == (1, 10)
    assert [(note.start, note.end) for note in opened.notes] == [(2, 4)]


def test_a_format_2_folder_opens_with_its_offset_and_note(tmp_path):
    shutil.copytree(ROOT / "tests" / "data" / "folder-v2", tmp_path / "data")
    opened = bare_app(tmp_path / "data")[1].library.open("c0eea03ba7e3")
    assert opened.timeline.alignment.mode == "manual"
    assert opened.timeline.metrics[0].curve.span == (22, 62)
    assert [(note.text, note.start, note.end) for note in opened.notes] == [
        ("Warm-up ends", 23, 25)
    ]


CORRECTED, BY_PATTERN = "38aa2e3e6c95", "8d74eb5cd513"
# As format 2's own release drew them. It hid `lr`, and made `grit` the main score.
AS_CORRECTED = {
    "train loss": ([0.8, 0.7, 0.6, 0.5], -1),
    "train roc": ([0.15, 0.25, 0.35, 0.45], 1),
    "eval grit": ([0.81, 0.71, 0.61, 0.51], -1),
    "train flux": ([1.5, 2.5, 3.5, 4.5], 1),
    "eval probe": ([11.25, 12.75, 21.25, 22.75, 31.25, 32.75, 41.25, 42.75], 0),
}


def library_of(name, tmp_path):
    return Library(shutil.copytree(ROOT / "tests" / "data" / name, tmp_path / "data"))


def curves(library, run_id):
    metrics = library.open(run_id).timeline.metrics
    return {f"{m.id.split} {m.id.name}": (m.curve.values.tolist(), m.direction) for m in metrics}


def test_format_2s_plots_corrections_and_pattern_keep_their_effect(tmp_path):
    library = library_of("folder-v2-corrected", tmp_path)
    assert curves(library, CORRECTED) == AS_CORRECTED
    assert library.open(CORRECTED).timeline.headline.id.name == "grit"
    assert curves(library, BY_PATTERN) == {"train cost": ([1, 0.5, 0.333, 0.25], -1)}
    (file,) = library.runs.get(CORRECTED).files
    assert (file.choices.plots, file.choices.series, file.unconverted) == (None, None, False)
    assert curves(Library(library.data_dir), CORRECTED) == AS_CORRECTED


def test_a_plot_of_format_2_that_finds_no_number_is_kept_and_warned_of(tmp_path):
    library = library_of("folder-v2-corrected", tmp_path)
    stored = library.data_dir / "runs" / CORRECTED / "run.json"
    stored.write_text(stored.read_text().replace("second bench", "third bench"))
    warnings = data_warnings(library.open(CORRECTED).timeline)
    assert any("“probe” was not found" in warning for warning in warnings)
    assert len(library.runs.get(CORRECTED).files[0].choices.plots) == 1


def test_format_2s_corrections_wait_for_a_missing_file(tmp_path):
    library = library_of("folder-v2-corrected", tmp_path)
    log = library.data_dir / "runs" / CORRECTED / "files" / "train.log"
    log.rename(tmp_path / "away")
    assert curves(library, CORRECTED) == {}
    with library.runs.edit(CORRECTED) as run:
        run.name = "Saved as format 3 meanwhile"
    (tmp_path / "away").rename(log)
    assert curves(library, CORRECTED) == AS_CORRECTED


def test_a_format_2_correction_finds_a_series_that_is_now_read_otherwise(tmp_path):
    library = library_of("folder-v2-corrected", tmp_path)
    path = library.data_dir / "runs" / CORRECTED / "run.json"
    text = path.read_text().replace("eval/auc/epoch", "train/auc/step")
    path.write_text(text.replace("train/lr/step", "train/step_lr/step"))
    assert curves(library, CORRECTED) == AS_CORRECTED


def test_a_format_3_folder_opens_with_its_own_mapping_and_its_format(tmp_path):
    library = library_of("folder-v3", tmp_path)
    renamed = {name.replace("loss", "cost"): it for name, it in AS_CORRECTED.items()}
    assert curves(library, CORRECTED) == renamed
    assert library.open(CORRECTED).timeline.sources[0].parsed.reading.status == "checked"


def test_runs_from_before_projects_get_those_of_their_folders(tmp_path):
    """`images` was dropped, and one of its runs renamed. `clicks` was watched."""
    shutil.copytree(ROOT / "tests" / "data" / "folder-v2-sweeps", tmp_path / "data")
    app, site = bare_app(tmp_path / "data")
    runs = {it.name: it for it in site.catalog.listing(60)}
    assert {name: (it.project, it.run.origin) for name, it in runs.items()} == {
        "The baseline": ("images", None),
        **{f"images/{it.name}": ("images", it.name) for it in images()[1:]},
        **{it.name: ("clicks", it.name) for it in clicks()},
        "a/b test": (DEFAULT_PROJECT, None),
    }
    assert [runs[it.name].summary.energy_j for it in clicks()] == [it.energy_j for it in clicks()]
    noted = site.library.open(runs["images/resnet50/seed1"].id)
    assert [(note.text, note.start) for note in noted.notes] == [("Warm-up ends", 10)]
    assert "train nll" in curves(site.library, noted.run.id)

    guest, proxied = app.test_client(), {"X-Forwarded-For": "192.0.2.1"}
    assert guest.get("/s/ec8d59927aeaa55d639bd0e0a6b7504b", headers=proxied).status_code == 200
    opened = [
        it
        for it in runs.values()
        if guest.get(f"/api/runs/{it.id}/report", headers=proxied).status_code == 200
    ]
    assert [it.project for it in opened] == ["images"] * 4

    with site.library.runs.edit(noted.run.id) as run:
        run.project = DEFAULT_PROJECT
    assert len(bare_app(tmp_path / "data")[1].catalog.ids_in("images")) == 3  # it is done only once


@pytest.mark.parametrize("name", ["folder-v1", "folder-v2", "folder-v2-corrected"])
def test_runs_that_came_alone_are_loose(name, tmp_path):
    catalog = Catalog(library_of(name, tmp_path))
    assert catalog.projects() == [DEFAULT_PROJECT]
    assert not any(it.problem or it.pending for it in catalog.listing(60))


@pytest.mark.parametrize("way", ["drop", "watch"])
@pytest.mark.parametrize("name", ["The baseline", "images/baseline"])
def test_a_folder_from_before_projects_comes_again_and_doubles_nothing(tmp_path, way, name):
    library = library_of("folder-v2-sweeps", tmp_path)
    for path in library.runs.folder.glob("*/run.json"):
        path.write_text(path.read_text().replace("The baseline", name))
    before = listed(library) if name == "The baseline" else None  # else it is not yet migrated
    files = {f"{it.name}/{n}": text for it in images((0, 1, 2)) for n, text in it.files().items()}
    if way == "drop":
        drop(library, files, "images")
    else:
        watch(library, write(tmp_path / "images", files))
    runs = [it for it in Catalog(library).listing(60) if it.project == "images"]
    assert sorted(it.summary.energy_j for it in runs) == [it.energy_j for it in images((0, 1, 2))]
    assert {len(it.run.files) for it in runs} == {3}
    assert name in listed(library) and (before or {}).items() <= listed(library).items()


def test_one_of_two_runs_that_was_renamed_takes_neither_to_another_project(tmp_path):
    library = Library(tmp_path / "data")
    for at_s, name in enumerate(["big/lr=1", "big/lr=2", "Mine", "small/lr=4"]):
        settings = {"lr": at_s + 1}
        library.runs.create(
            name, {}, created_at=1 + at_s**0.5, name_settings=settings, unplaced=True
        )
    projects = {it.name: it.project for it in Catalog(library).listing(0)}
    assert (projects["Mine"], projects["small/lr=4"]) == ("small", "small")
