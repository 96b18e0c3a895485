"""What the tiles, the side panel and the tabs say of small written runs."""

import html
import re

import pytest

from tests.analysis.jobs import busy, host_csv, opened, shared_host, stamp, train_log
from wattline.analysis.clocks.moments import Moment
from wattline.analysis.units import PAGE_ENERGY_UNIT, format_about, work_per_figure
from wattline.components.html_report import unstored_report
from wattline.components.offline import offline_page


@pytest.fixture
def page(tmp_path):
    """The text of a run's offline page, which has the dashboard's own panels."""

    def text_of(files):
        with opened(tmp_path, files) as timeline:
            main = unstored_report("run", timeline).partition("<main")[2].partition("</main>")[0]
        spaced = re.sub(r"</(div|td|th|p)>", " ", main)
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())

    return text_of


def gpu_csv(memory_mib, times_s=range(600)):
    rows = [f"{stamp(seconds)},200,{memory_mib(seconds)}" for seconds in times_s]
    return {"gpu.csv": "\n".join(["timestamp,power_w,memory_mib", *rows, ""])}


@pytest.mark.parametrize(
    ("memory_mib", "detail"),
    [
        (lambda s: 500 if s < 30 else 10_240 + 2 * (s > 500), "10.00 GiB plateau from 0:30"),
        (lambda s: 10_240 if s == 500 else 9000, "10.00 GiB at 8:20"),
        (lambda s: 9641 + s, "10.00 GiB at 9:59"),
    ],
)
def test_peak_memory_says_when_it_levelled_off(page, memory_mib, detail):
    assert f"Peak memory {detail}" in page(gpu_csv(memory_mib))


def test_energy_says_how_little_of_the_duration_was_read(page):
    text = page(gpu_csv(lambda _: 500, [*range(181), *range(7200, 7381)]))
    assert "GPU energy 20.00 Wh on 1 GPU, read for only 6 min" in text


def test_readings_with_no_times_show_their_count_and_peak(page):
    text = page({"gpu.csv": "power_w\n100\n250\n120\n"})
    assert "Power readings 3 " in text
    assert "Peak power 250 W at sample 1" in text


def test_a_job_s_series_and_phases_hold_nothing_from_outside_it(page):
    text = page(shared_host())
    assert re.search(r"Power GPU 1 12\d .*? 300 W Power GPU 2", text)
    assert "Eval 0 s" not in text
    assert "read for only" not in text


def test_the_metrics_tab_leaves_out_what_a_gpu_did_between_the_jobs_attempts(page):
    work = [busy(0, 600), busy(2000, 3000, 399), busy(6000, 6600)]
    log = train_log(0, 600) + f"{stamp(6000)} Resuming from step 600\n" + train_log(6000, 6600, 600)
    text = page({"gpu.csv": host_csv(6600, work), "job.log": log})
    assert re.search(r"Power GPU 0 12\d [^G]* 300 W Memory", text)
    assert "399 W" not in text.partition("Points")[2]


def test_the_metrics_tab_counts_no_nan_outside_a_chosen_span(tmp_path):
    log = re.sub(r"(step (30|330) loss) \S+", r"\1 nan", train_log(0, 600))
    with opened(tmp_path, {"job.log": log}) as whole:
        span = [Moment.of(whole.alignment, at) for at in (200, 500)]
    with opened(tmp_path, {"job.log": log}, job_span=tuple(span)) as timeline:
        assert "10 (1 NaN)" in unstored_report("run", timeline)


def test_separate_trainings_list_only_the_figures_that_are_known(page):
    lines = [f"epoch {n} loss {top / n:.3f}\n" for top in (6, 3) for n in range(1, 7)]
    text = page({"train.log": "".join(lines)})
    assert "Training Best train loss Training 1 1 Training 2 0.5 " in text
    assert "Last train loss 0.5 12 points" in text


def test_the_cost_of_a_target_says_that_it_spans_earlier_trainings(page):
    texts = [f"epoch {n} loss {top / n:.3f}" for top in (6, 3) for n in range(1, 7)]
    lines = [f"{stamp(40 * n)} {text}\n" for n, text in enumerate(texts, 1)]
    text = page(gpu_csv(lambda _: 500) | {"train.log": "".join(lines)})
    assert "in 2 trainings" in text
    assert "count from the job's start" in text
    assert "Step –" not in text


def test_a_score_with_one_point_has_one_tile(page):
    text = page({"train.log": train_log(0, 400)})
    assert "Best eval accuracy" in text
    assert "Last eval accuracy" not in text


@pytest.mark.parametrize(
    ("unit", "energy_j", "expected"),
    [
        ("Wh", 3600, (1, "token")),
        ("Wh", 70, (1000, "1k tokens")),
        ("Wh", 0.17, (10**6, "1M tokens")),
        ("J", 0.17, (1, "token")),
    ],
)
def test_small_energies_in_watt_hours_are_for_many_units_of_work(unit, energy_j, expected):
    before = PAGE_ENERGY_UNIT.set(unit)
    try:
        assert work_per_figure("token", energy_j) == expected
    finally:
        PAGE_ENERGY_UNIT.reset(before)


def test_an_estimated_duration_has_no_false_decimal():
    assert [*map(format_about, (8.9, 65.0, 400))] == [
        "about 8.9 s",
        "about 65 s",
        "about 6 min 40 s",
    ]


def test_the_host_and_each_phases_share_are_on_the_page(page):
    marks = {0: "train", 300: "eval", 450: "upload", 599: "__other__"}
    markers = [f"{stamp(seconds)},{name}" for seconds, name in marks.items()]
    host = [f"{stamp(seconds)},100" for seconds in range(600)]
    files = {"markers.csv": "\n".join(["time,marker", *markers, ""])}
    files["cpu.csv"] = "\n".join(["time,cpu_power_w", *host, ""])
    text = page(gpu_csv(lambda _: 900) | files)
    assert "Measured energy 49.92 Wh" in text
    assert re.search(r"Train 5 min 50% .{,9} 50% 200 W", text)
    assert re.search(r"upload .{,11} 25% .{,9} 25%", text)
    assert "Whole host CPU Train" in text


def test_with_no_lag_there_is_one_column_of_energy(page):
    rows = [
        f"{1_750_000_000 + n / 10:.1f},{100 + n % 3 if n % 300 >= 200 else 300 - n % 3}"
        for n in range(3001)
    ]
    marks = [
        f"{1_750_000_000 + s - 0.05},{'eval' if s % 30 else 'train'}"
        for s in sorted([*range(0, 300, 30), *range(20, 300, 30)])
    ]
    files = {"gpu.csv": ["time,power_w", *rows], "markers.csv": ["time,marker", *marks]}
    text = page({name: "\n".join([*lines, ""]) for name, lines in files.items()})
    assert "This sensor shows no lag" in text
    assert "Phase Time Energy Power" in text


def test_a_name_that_is_no_valid_text_can_be_written():
    page = offline_page("<a>\udcff", ["\udcff"])
    assert b"<title>&lt;a&gt;? " in page.encode()
