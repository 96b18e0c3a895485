"""Logs a time zone apart, on simulated GPU loads."""

import numpy as np
import pytest

from tests.analysis.build import T0, intervals, samples, series, source, together
from tests.analysis.jobs import busy, host_csv, opened, report_of, train_log
from wattline.analysis.findings.warnings import alignment_warnings
from wattline.columns.readings import PowerReadings

H = 3600


def host(hours, *gpus, clock="local", every_s=20, name="gpu.csv", idle_w=60.0):
    """Each GPU is a list of the jobs that it ran: a start, an end and perhaps a power."""
    times_s, random, tables = np.arange(0, hours * H + 1, every_s), np.random.default_rng(0), []
    for number, jobs in enumerate(gpus):
        power_w = idle_w + random.normal(0, 1, len(times_s))
        for start_s, end_s, *more_w in jobs:
            during = (times_s >= start_s) & (times_s <= end_s)
            power_w[during] += random.normal(*more_w or [240], 12, during.sum())
        tables.append(samples(T0 + times_s, str(number), power_w=power_w))
    return source(*tables, name=name, clock=clock)


def log(start_s, end_s, behind_s=0, clock="local", name="train.log", lines=60):
    times_s = T0 - behind_s + np.linspace(start_s, end_s, lines + 1)[1:]
    table = series("loss", np.ones(lines), time_s=times_s, step=np.arange(lines))
    return source(table, name=name, clock=clock, format="text")


def advice(*sources, **adjustments):
    """The log's placement, the shifts that fit in hours, and whether one was applied."""
    timeline = together(*sources, **adjustments)
    placement = next(p for p in timeline.alignment.placements if p.source is sources[-1])
    if placement.zone is None:
        return placement.mode, [], False
    assert placement.zone.text in alignment_warnings(timeline)
    return placement.mode, [s / H for s in placement.zone.shifts_s], placement.zone.applied


@pytest.mark.parametrize("hours", [8, -8, 1, -1, 5.5, -3.5, 5.75, 12, -17])
@pytest.mark.parametrize(
    ("length_h", "job"), [(13, (0.5 * H, 12.5 * H)), (48, (20 * H, 20.2 * H)), (1, (600, 700))]
)
def test_the_shift_that_puts_training_on_the_gpus_work_is_applied(hours, length_h, job):
    gpus, behind = host(length_h, [job]), log(*job, hours * H)
    assert advice(gpus, behind) == ("clock", [hours], True)
    assert together(gpus, behind).metrics[0].curve.span[1] == pytest.approx(job[1])


def test_an_attempt_with_a_gpu_log_of_its_own_is_not_moved_onto_a_busier_one(tmp_path):
    files = {}
    for name, start_s, watts in (("a", 0, 180), ("b", H, 280)):
        work = [busy(start_s, start_s + 600, watts)]
        files[f"{name}/gpu.csv"] = host_csv(600, work, start_s=start_s)
        files[f"{name}/train.log"] = train_log(start_s, start_s + 600)
    with opened(tmp_path, files) as timeline:
        assert not alignment_warnings(timeline)
        assert timeline.energy_j == pytest.approx(600 * (180 + 280))


def test_markers_in_another_zone_get_the_true_train_energy():
    marks = source(intervals([("train", T0 + 1800 - 8 * H, T0 + 45_000 - 8 * H)]), clock="utc")
    timeline = together(host(13, [(1800, 45_000)]), marks)
    assert timeline.by_kind()["train"].energy_j == pytest.approx(300 * 12 * H, rel=0.01)


def test_a_table_of_metrics_does_not_continue_a_table_of_readings():
    metrics = log(60, 540, 8 * H)
    metrics.parsed.info.format = "gpu.csv"
    assert advice(host(1 / 6, [(50, 550)], every_s=5), metrics) == ("clock", [8], True)


def test_several_fitting_shifts_are_offered_and_none_applied():
    gpus = host(24, [(10 * H, 10.5 * H), (13 * H, 13.5 * H), (16 * H, 19 * H)])
    mode, hours, applied = advice(gpus, log(10 * H, 10.5 * H, 8 * H))
    assert (mode, sorted(hours), applied) == ("start", [8, 11], False)


@pytest.mark.parametrize(
    "ours", [[(11 * H, 11.3 * H)], [(0, 24 * H, 100), (11 * H, 11.3 * H, 150)]]
)
def test_a_short_job_on_a_host_that_is_always_busy(ours):
    gpus = host(24, [(0, 24 * H)], ours, [(1.2 * H, 6 * H), (9 * H, 20 * H)])
    assert advice(gpus, log(11 * H, 11.3 * H, 8 * H)) == ("clock", [8], False)
    assert advice(gpus, log(11 * H, 11.3 * H)) == ("clock", [], False)


def test_a_loose_fit_to_another_job_is_not_applied():
    # The job itself follows another with no pause, so only the third job has about its length.
    gpus = host(24, [(9 * H, 13 * H), (17.05 * H, 19.1 * H)])
    assert not advice(gpus, log(11 * H, 13 * H, 8 * H))[2]


def test_a_close_fit_is_offered_though_one_end_of_the_stamps_fits_by_chance():
    gpus = host(24, [(2.9 * H, 8 * H)], [(11 * H, 13 * H)])
    assert advice(gpus, log(11 * H, 13 * H, 8 * H)) == ("clock", [8], False)


def test_stated_zones_are_never_overruled():
    gpus = host(24, [(11 * H, 12 * H)], clock="utc")
    late = log(11 * H, 12 * H, 8 * H, clock="utc")
    assert advice(gpus, late) == ("clock", [8], False)
    assert "zone" not in alignment_warnings(together(gpus, late))[0]
    busy = host(24, [(0, 6 * H), (11 * H, 12 * H)], clock="utc")
    assert advice(busy, late) == ("clock", [], False)


@pytest.mark.parametrize(
    ("hours", "jobs", "logged"),
    [
        (168, [(50 * H, 56 * H), (64 * H, 70 * H)], (50 * H, 56 * H)),  # one of two like jobs
        (12, [(s * H, (s + 0.995) * H) for s in range(12)], (3 * H, 3.99 * H)),  # in a sweep
        (12, [(H, 9 * H)], (H, 3 * H)),  # the log is cut short
        (12, [(H, 9 * H)], (1.5 * H, 9 * H)),  # half an hour of set-up on the GPU
        (12, [(1.4 * H, 9 * H)], (H, 9 * H)),  # and off it
        (4, [(0, 4 * H)], (-3 * H, 9 * H)),  # the GPU log covers a part
        (6, [(0, 3 * H)], (-3 * H, 3 * H)),  # it starts late, and goes on idle
        (6, [], (H, 2 * H)),  # the GPU is not used
    ],
)
def test_logs_that_agree_stay_quiet(hours, jobs, logged):
    assert advice(host(hours, jobs, every_s=60), log(*logged)) == ("clock", [], False)


def test_a_second_log_on_the_same_clock_moves_with_the_first():
    job = (0.5 * H, 12.5 * H)
    scores = log(10 * H, 11 * H, 8 * H, name="eval.log", lines=2)
    timeline = together(host(13, [job]), scores, log(*job, 8 * H))
    assert timeline.metrics[0].curve.span[1] == pytest.approx(11 * H)
    assert len(alignment_warnings(timeline)) == 1


def test_the_users_word_ends_the_matter():
    sources = host(24, [(11 * H, 12 * H)]), log(11 * H, 12 * H, 8 * H)
    assert advice(*sources, offsets={"train.log": {"gpu.csv": 0.0}}) == ("manual", [], False)


def test_the_work_does_not_grow_with_the_rows(monkeypatch):
    asked, energy_j, counts = [], PowerReadings.energy_j, []
    monkeypatch.setattr(
        PowerReadings, "energy_j", lambda self, at: asked.append(len(at)) or energy_j(self, at)
    )
    for every_s in (20, 0.5):
        asked.clear()
        assert advice(host(24, [(11 * H, 12 * H)], every_s=every_s), log(11 * H, 12 * H, H))[2]
        counts.append(sum(asked))
    assert counts[0] == counts[1]


def test_a_host_in_another_zone_is_seen_to_be_left_out_and_counts_once_shifted(tmp_path):
    files = {
        name: host_csv(10_200, [busy(at_s + 600, at_s + 9600, watts)], every_s=20, start_s=at_s)
        for name, at_s, watts in [("a.csv", 0, 300), ("b.csv", 7200, 310)]
    } | {"job.log": train_log(600, 9600)}
    assert "Its GPUs are guessed" in report_of(tmp_path, files)["warnings"][0]
    with opened(tmp_path, files, offsets={"b.csv": {"a.csv": -7200}}) as timeline:
        assert timeline.energy_j == pytest.approx(610 * 9000, rel=0.01)


def test_a_resume_on_another_host_is_no_zone_and_its_redone_work_has_a_price(tmp_path):
    def host(name, start_s):
        log = host_csv(7200, [busy(start_s, start_s + 7200)], every_s=30, start_s=start_s)
        header, *rows = log.splitlines()
        return "\n".join([f"host, {header}", *(f"{name}, {row}" for row in rows), ""])

    files = {"a.csv": host("a", 0), "b.csv": host("b", 18_000)}
    files |= {"1.log": train_log(0, 7200), "2.log": train_log(18_000, 25_200, first_step=6000)}
    found = report_of(tmp_path, files)
    assert found["warnings"] == []
    assert "20 min and 360 kJ" in found["findings"][0]["text"]
