"""Event files written by PyTorch's own SummaryWriter."""

import subprocess
import sys

import pytest

import wattline

pytestmark = pytest.mark.frameworks

ATTEMPT = """
import sys
from torch.utils.tensorboard import SummaryWriter
folder, (first, last, number) = sys.argv[1], map(int, sys.argv[2:])
with SummaryWriter(folder, purge_step=first if number > 1 else None) as writer:
    for step in range(first, last + 1, 10):
        writer.add_scalar("train/loss", number, step)
        if step % 30 == 0:
            writer.add_scalar("val/accuracy", 0.9 if step == 90 and number == 1 else 0.5, step)
"""


def test_a_resume_with_a_purge_step_is_one_curve_without_the_lost_steps(tmp_path):
    for attempt in ("10", "100", "1"), ("70", "150", "2"):
        subprocess.run([sys.executable, "-c", ATTEMPT, tmp_path, *attempt], check=True)
    report = wattline.read(tmp_path).report
    series = {each["name"]: each for each in report["series"]}
    assert len(report["series"]) == 2
    assert [series["loss"][key] for key in ("count", "first", "last")] == [15, 1, 2]
    assert series["accuracy"]["count"] == 5
    assert report["job"]["attempts"] == 2
    assert "redone_work" in [finding["id"] for finding in report["findings"]]
