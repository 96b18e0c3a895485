"""What a link gives: figures always, and the logs' text and files only if its maker says so."""

import json
import re
import time

import pytest

from tests.reports.test_secrets import SECRET, leaky_run
from tests.server.callbacks import act, callbacks, reads
from tests.server.clients import BEARER, TOKEN, ok, upload
from tests.server.test_walk import RUN_STORES, call
from wattline.components.dashboard import create_dashboard
from wattline.server.settings import Settings
from wattline.server.site import Site

TABS = ("metrics", "phases", "cost", "notes", "config", "log", "files")


class Lab:
    def __init__(self, data_dir):
        self.site = Site(Settings(data_dir=data_dir, token=TOKEN))
        self.app = create_dashboard(self.site).server
        self.owner = self.app.test_client()
        self.owner.get(f"/?token={TOKEN}")
        self.runs = [
            upload(self.owner, {name: text.encode() for name, text in leaky_run(number).items()})
            for number in (1, 2)
        ]

    def holder(self, url):
        holder = self.app.test_client()
        assert holder.get(url).status_code == 200
        return holder

    def link(self, **body):
        return ok(self.owner.post("/api/links", json={"runs": self.runs} | body))["url"]

    def all_shown_to(self, holder):
        paths = ["report", "report.html", "progress", "export/metrics.csv", "files/train.log"]
        texts = [holder.get(f"/api/runs/{self.runs[1]}/{path}").text for path in paths]
        texts[1] = texts[1].partition("<script>")[0]  # without plotly's source
        for callback in callbacks(self.owner):
            tabs = TABS if "tabs." in callback["output"] else TABS[:1]
            for tab in tabs if reads(callback) & set(RUN_STORES) else ():
                texts.append(call(holder, callback, self.runs, query=f"tab={tab}").text)
        return "".join(texts)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("data"))


def test_a_new_link_gives_figures_but_no_text_and_no_secret(lab):
    url = lab.link()
    assert re.fullmatch(r"http://localhost/s/\w{32}", url)
    shown = lab.all_shown_to(holder := lab.holder(url))
    shown += holder.get(f"/api/sweep.json?link={url[-32:]}").text
    assert "t5-small" in shown and "ConnectionError" in shown
    assert SECRET not in shown and "h/up" not in shown and "/files/" not in shown
    assert holder.get(f"/api/runs/{lab.runs[0]}/files/train.log").status_code == 403
    assert holder.post("/api/links", json={"runs": lab.runs, "files": True}).status_code == 403


@pytest.mark.parametrize("made", ["by the API", "in the dialog", "before 0.3"])
def test_a_link_with_files_gives_them_as_they_are(lab, made):
    if made == "in the dialog":
        url = act(lab.owner, "share", runs=",".join(lab.runs), files="1")["copy"]
    elif made == "by the API":
        url = lab.link(files=True)
    else:
        url = lab.link()
        path = lab.site.links._path(url[-32:])
        stored = json.loads(path.read_text())
        del stored["files"]
        path.write_text(json.dumps(stored))
    holder = lab.holder(url)
    assert holder.get(f"/api/runs/{lab.runs[0]}/files/train.log").text == leaky_run(1)["train.log"]
    assert "LogLines" in lab.all_shown_to(holder)


def test_the_files_of_one_link_do_not_open_those_of_another(lab):
    holder = lab.holder(lab.link())
    holder.get(lab.link(runs=lab.runs[:1], files=True))
    files = [holder.get(f"/api/runs/{run_id}/files/gpu.csv") for run_id in lab.runs]
    assert [answer.status_code for answer in files] == [200, 403]


def test_a_link_expires_when_it_was_asked_to(lab):
    brief, lasting = (
        lab.site.links.find(url[-32:]) for url in (lab.link(expires_s=60), lab.link())
    )
    assert brief.expires_at == pytest.approx(time.time() + 60, abs=30)
    assert lasting.expires_at is None


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"runs": None}, 400),
        ({"runs": []}, 400),
        ({"runs": ["0" * 12]}, 404),
        ({"expires_s": -1}, 400),
        ({"files": "no"}, 400),
    ],
    ids=str,
)
def test_a_bad_request_makes_no_link(lab, body, status):
    before = lab.site.links.listing()
    answer = lab.owner.post("/api/links", json={"runs": lab.runs} | body, headers=BEARER)
    assert (answer.status_code, lab.site.links.listing()) == (status, before)
