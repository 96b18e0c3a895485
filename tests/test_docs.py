"""The manual covers all that is offered, and points to nothing that is missing."""

import re

import pytest

import wattline
from tests.serving import ROOT
from wattline import cli
from wattline.analysis.timeline import Adjustments
from wattline.components.dashboard import create_dashboard
from wattline.components.help import KEYS
from wattline.components.workspace.table import FIGURE_IDS
from wattline.reports.report import build_report
from wattline.server.settings import Settings
from wattline.server.site import Site
from wattline.store.paths.one_run import read_paths

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("command", cli.main.commands)
def test_every_option_is_documented_under_its_command(command):
    sections = page("commands.md").split("\n## ")
    own = [text for text in sections if f"`{command}`" in text.partition("|")[0]]
    options = [name for each in cli.main.commands[command].params for name in each.opts]
    documented = set(re.findall(r"`(--?[\w-]+)", "".join(own)))
    assert {name for name in options if name.startswith("-")} <= documented


def test_no_page_shows_a_command_with_an_option_that_it_lacks():
    checked = 0
    for path in PAGES:
        for line in re.findall(r"(?:^|[`/ ])wattline ([^`#\n]*)", path.read_text(), re.MULTILINE):
            words = line.partition(" -- ")[0].split() or ["serve"]
            command = cli.main.commands.get(words[0], cli.serve.serve)
            known = {name for each in command.params for name in each.opts} | {"--version"}
            used = {word for word in words if re.fullmatch(r"--[a-z-]+", word)}
            assert used <= known, (path.name, line)
            checked += len(used)
    assert checked > 20


def test_every_offered_python_name_is_documented():
    for name in wattline._MODULES:
        assert f"wattline.{name}" in page("recording.md") + page("live-job.md") + page("one-run.md")
        assert f"`wattline.{name}`" in page("commands.md")


def test_every_offered_route_is_documented(tmp_path):
    rules = create_dashboard(Site(Settings(data_dir=tmp_path))).server.url_map.iter_rules()
    routes = {
        rule.rule for rule in rules if rule.rule.startswith("/api/") and "/_" not in rule.rule
    }
    assert routes
    for route in routes:
        assert re.search(re.sub(r"<.*?>", r"\\w+", route), page("api.md")), route


def test_every_key_of_the_report_is_documented(example_folder):
    def keys(value):
        if isinstance(value, dict):
            return {*value, *keys(list(value.values()))}
        return {key for item in value for key in keys(item)} if isinstance(value, list) else set()

    with read_paths([example_folder], Adjustments()) as timeline:
        report = build_report(timeline) | {"configs": []}
    assert keys(report) <= set(re.findall(r"`(\w+)`", page("outputs.md")))


def test_every_column_of_the_list_of_runs_is_documented():
    for name in (*FIGURE_IDS, "project", "user", "script", "ran", "added"):
        assert f"`{name}`" in page("dashboard.md").partition("| `col` |")[2].partition("\n")[0]


def test_the_examples_of_a_mapping_and_of_a_folders_options_work(tmp_path):
    mapping, options = re.findall(r"```yaml\n(.*?)```", page("mappings.md"), re.DOTALL)
    (tmp_path / "map.yaml").write_text(mapping)
    (tmp_path / "wattline.yaml").write_text(options)
    lines = [f"Epoch {n} [600/600] loss 0.4{9 - n}\nheld out: 0.39 0.8{n}\n" for n in range(1, 6)]
    for model in ("large", "small"):
        (folder := tmp_path / model / "seed1").mkdir(parents=True)
        (folder / "train.log").write_text("".join(lines))
        (folder / "power.csv").write_text("time,draw\n0,100\n5,100\n10,100\n")
    runs = wattline.read_runs(tmp_path)
    assert runs["config.model"].tolist() == ["large", "small"]
    assert runs[["best", "energy_j", "unchecked"]].values.tolist() == [[0.85, 1000, False]] * 2


def test_the_keys_are_those_of_the_help():
    for key, does in KEYS:
        assert f"| {key} | {does} |" in page("dashboard.md")


def test_the_readme_lists_every_page():
    assert all(f"(docs/{path.name})" in PAGES[0].read_text() for path in PAGES[1:])


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```|`[^`\n]*`(?!\])", "", path.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        other = path.parent / target if target else path
        assert other.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", other.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (target, anchor)
