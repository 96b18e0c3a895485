import gc
import io
import json
import re
import tempfile

import pandas as pd
import pytest
from click.testing import CliRunner
from plotly.graph_objects import Figure

import wattline
from tests.serving import ROOT
from tests.store.logs import power_csv, train_log
from wattline import cli
from wattline.reports.export import export_table

TWO_GPUS = "time,gpu,draw\n" + "".join(
    f"{s},{g},{100 * (g + 1)}\n" for s in range(11) for g in (0, 1)
)


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpu.csv").write_bytes(power_csv())
    (tmp_path / "train.log").write_bytes(train_log())
    (tmp_path / "two.csv").write_text(TWO_GPUS)
    (tmp_path / "empty.log").touch()


def command(*words):
    return CliRunner().invoke(cli.main, ["report", *words, "--json"])


def test_the_readme_example_runs(monkeypatch):
    shown, names = [], {}
    monkeypatch.setattr(Figure, "show", lambda figure: shown.append(figure))
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], names)
    assert names["run"].report["gpu"]["energy_j"] == 1000
    assert len(shown) == 1


def test_the_report_and_the_tables_are_the_commands_and_the_exports():
    run = wattline.read("gpu.csv", "train.log")
    assert run.report == json.loads(command("gpu.csv", "train.log").stdout)
    assert run.samples.power_w.tolist() == [100] * 11
    assert run.metrics.value.iloc[[0, -1]].tolist() == [1, 0.1]
    for table in ("samples", "metrics", "phases"):
        exported = b"".join(export_table(run._timeline, table, "parquet"))
        pd.testing.assert_frame_equal(getattr(run, table), pd.read_parquet(io.BytesIO(exported)))


def test_a_table_with_no_rows_keeps_its_columns():
    samples = wattline.read("train.log").samples
    assert samples.empty
    assert "power_w" in samples


def test_the_figure_holds_the_curves_and_the_shading(example_folder):
    assert wattline.read(example_folder).figure().layout.shapes
    figure = wattline.read("gpu.csv", "train.log").figure()
    assert figure.data[0].y.tolist() == [100] * 11


def test_many_gpus_are_drawn_as_a_heat_map(tmp_path):
    rows = "".join(f"{s},{gpu},100\n" for s in range(20) for gpu in range(16))
    (tmp_path / "many.csv").write_text("time,gpu,power_w\n" + rows)
    assert len(wattline.read("many.csv").figure().data[0].z) == 16


@pytest.mark.parametrize("gpus", [[1], 1, "1", ("1",)])
@pytest.mark.parametrize("settings", [{"two.csv:power": "draw"}, ["power=draw"], "power=draw"])
def test_gpus_and_choices_are_taken_as_people_write_them(gpus, settings):
    assert wattline.read("two.csv", gpus=gpus, set=settings).report["gpu"]["energy_j"] == 2000


@pytest.mark.parametrize(
    ("path", "options", "words"),
    [
        ("absent.csv", {}, []),
        ("empty.log", {}, []),
        ("gpu.csv", {"gpus": [7]}, ["--gpus", "7"]),
        ("gpu.csv", {"set": {"power_unit": "hp"}}, ["--set", "power_unit=hp"]),
    ],
)
def test_bad_input_raises_one_exception_with_the_commands_message(path, options, words):
    with pytest.raises(wattline.InputError) as raised:
        wattline.read(path, **options)
    assert command(path, *words).stderr.endswith(f" {raised.value}\n")


def test_it_displays_as_the_summary_with_names_kept_as_text(tmp_path):
    (tmp_path / "gpu.csv").rename(tmp_path / "<b>.csv")
    page = wattline.read("<b>.csv")._repr_html_()
    assert "&lt;b&gt;" in page
    assert "0.2778 Wh" in page


def test_nothing_stays_on_disk(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    run = wattline.read("gpu.csv")
    assert any(scratch.iterdir())
    del run
    gc.collect()
    assert not any(scratch.iterdir())


def test_set_corrects_a_series():
    corrections = ["rename=loss:cost", "split=loss:eval"]
    assert [it["name"] for it in wattline.read("train.log").report["series"]] == ["loss"]
    for given in (corrections, dict(it.split("=") for it in corrections)):
        run = wattline.read("train.log", set=given)
        (series,) = run.report["series"]
        assert (series["name"], series["split"], series["last"]) == ("cost", "eval", 0.1)
    assert wattline.read("gpu.csv", "train.log", set={"hide": "loss"}).metrics.empty
