import pytest

import wattline
from tests.data_loaders.fixtures import at, lines

HEADER = "timestamp,run_id,duration,emissions,cpu_power,gpu_power,gpu_energy,pue"


def row(run_id, start_s, duration_s, energy_j, pue=1.0):
    stamp = at(start_s + duration_s).isoformat()
    return f"{stamp},{run_id},{duration_s},0.1,42.5,999,{energy_j * pue / 3.6e6},{pue}"


def report(tmp_path, **files):
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    return wattline.read(tmp_path).report


@pytest.mark.parametrize(
    ("rows", "energy_j"),
    [
        ([("a", 0, 600, 90_000)], 90_000),
        (
            [("a", 0, 5, 500), ("a", 0, 10, 900), ("a", 0, 4000, 70_000), ("a", 0, 4005, 71_000)],
            71_000,
        ),
        ([("a", 0, 60, 500), ("a", 0, 120, 900), ("b", 5000, 60, 300)], 1200),
        ([("a", 0, 60, 500), ("b", 59, 60, 300)], 800),
        ([("a", 0, 60, 500), ("b", 10, 60, 300), ("a", 0, 90, 700)], 1000),
        ([("a", 0, 60, 500, 1.5)], 500),
        ([("", 0, 60, 500), ("", 100, 90, 700), ("", 100, 120, 800)], 1300),
    ],
    ids=["one row", "uneven rows", "two runs", "back to back", "side by side", "PUE", "no ids"],
)
def test_the_energy_is_the_sum_of_each_runs_last_total(tmp_path, rows, energy_j):
    found = report(tmp_path, emissions=lines(HEADER, *(row(*it) for it in rows)))
    assert found["gpu"]["energy_j"] == pytest.approx(energy_j)
    assert (found["gpu"]["peak_power_w"], found["gpu"]["samples"]) == (None, 0)
    assert "totals, not samples" in found["warnings"][0]


def test_totals_beside_real_samples_are_not_added_to_them(tmp_path):
    samples = lines("time,power_w", *(f"{at(n)},100" for n in range(61)))
    found = report(tmp_path, emissions=lines(HEADER, row("a", 0, 60, 6100)), gpu=samples)
    assert (found["gpu"]["energy_j"], found["gpu"]["peak_power_w"]) == (6000, 100)


def test_a_run_with_no_energy_is_refused(tmp_path):
    with pytest.raises(Exception, match="measured no energy"):
        report(tmp_path, emissions=lines(HEADER, row("a", 0, 60, 0)))


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize(("more_w", "machines"), [(0, 1), (8, 3)])
def test_ranks_on_one_machine_count_once_and_machines_add_up(tmp_path, files, more_w, machines):
    texts = {f"emissions_{number}": lines(HEADER) for number in range(files)}
    for rank in range(3):
        seconds = 1000 - 2 * rank  # they start one after another, while the GPUs are idle
        energy_j = 400_000 - 100 * rank + more_w * rank * seconds
        texts[f"emissions_{rank % files}"] += lines(row(rank, 2 * rank, seconds, energy_j))
    found = report(tmp_path, **texts)
    assert found["gpu"]["energy_j"] == pytest.approx(400_000 * machines, rel=0.03)
    assert ("count once" in str(found["warnings"])) == (machines == 1)
    assert ("added up" in str(found["warnings"])) == (machines == 3)
