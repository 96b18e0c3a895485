import os

import pytest

from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.reader import Reader
from wattline.data_loaders.tables import CommandLifetime
from wattline.recorder.job_file import header_line, job_line
from wattline.recorder.joining import RecorderIdentity

T = 1_700_000_000


def read(content, piece=1000):
    reader = Reader(ReadContext("any-name"))
    for at in range(0, len(content), piece):
        reader.feed(content[at : at + piece])
    reader.finish()
    return reader.info


@pytest.mark.parametrize("piece", [1, 1000])
def test_a_recorders_file_gives_lifetime_exit_code_key_and_sharing(piece):
    info = read(
        header_line(RecorderIdentity(job="slurm-7"), T - 1, streamed=False)
        + job_line("gpu", T - 1, host="a", gpu=1, sharing="mig")
        + job_line("start", T, host="a")
        + job_line("alive", T + 10)
        + job_line("end", T + 12.5, exit_code=137),
        piece,
    )
    lifetime = CommandLifetime(T, T + 12.5, True, 137, "a", "slurm-7", pid=os.getpid())
    assert info.commands == [lifetime]
    assert info.shared_gpus == {("a", "1"): "mig"}
    assert not info.notes


def test_an_end_may_lack_its_exit_code_and_a_start_its_end():
    lines = [("start", T), ("end", T + 5), ("start", T + 60), ("alive", T + 70)]
    info = read(b"".join(job_line(*line) for line in lines) + b'{"wattline": "end", "ti')
    assert info.commands == [CommandLifetime(T, T + 5, True), CommandLifetime(T + 60, T + 70)]
    assert info.skipped_lines == 1
