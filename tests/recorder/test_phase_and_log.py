"""phase() and log(), in real recorded jobs."""

import math
import subprocess

import pytest

from tests.recorder.recording import markers, metrics, python, run


@pytest.fixture
def job(gpus, tmp_path):
    """Records a script, with `phase` and `log` imported, and returns the folder."""

    def record(source, **variables):
        command = python(source)
        command[-1] = "from wattline import log, phase\n" + command[-1]
        result = run(command, tmp_path / "run", gpus.environment(**variables))
        assert result.returncode == 0, result.stderr
        record.stderr = result.stderr
        return tmp_path / "run"

    return record


def without_time(rows):
    return [{key: value for key, value in row.items() if key != "time"} for row in rows]


def test_outside_a_recording_nothing_happens(gpus, tmp_path):
    script = python("""
        import sys, wattline
        with wattline.phase("eval", sync=True):
            wattline.log(loss=object())
        assert wattline.phase("eval")(len)("ab") == 2
        assert not {"dash", "numpy", "pandas", "pyarrow", "pynvml", "torch"} & set(sys.modules)
    """)
    result = subprocess.run(script, env=gpus.environment(), cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == [gpus.scenario_folder]


def test_values_take_the_split_of_the_innermost_phase_that_has_one(job):
    folder = job("""
        with phase("train"):
            log(step=1, loss=0.5)
            with phase("Validation"), phase("decode"):
                log({"train/size": 3, "val_f1": 0.7}, step=1, epoch=0, auc=0.8)
            log(step=2, loss=0.4)
        with phase("test"):
            log(auc=0.9)
    """)
    assert markers(folder) == [
        *("train_start", "Validation_start", "decode_start", "decode_end", "Validation_end"),
        *("train_end", "test_start", "test_end"),
    ]
    assert without_time(metrics(folder)) == [
        {"step": 1, "loss": 0.5},
        {"step": 1, "epoch": 0, "train/size": 3, "val_f1": 0.7, "eval/auc": 0.8},
        {"step": 2, "loss": 0.4},
        {"test/auc": 0.9},
    ]


def test_a_decorator_spans_the_work_of_any_kind_of_function(job):
    folder = job("""
        import asyncio
        @phase("eval")
        def recurse(n):
            return recurse(n - 1) if n else 1 / 0
        @phase("eval")
        def generate():
            yield log(a=1)
        @phase("eval")
        async def wait():
            log(b=1)
        try:
            recurse(3)
        except ZeroDivisionError:
            list(generate())
            asyncio.run(wait())
    """)
    assert markers(folder) == ["eval_start", "eval_end"] * 3
    assert without_time(metrics(folder)) == [{"eval/a": 1}, {"eval/b": 1}]


def test_odd_values_and_names_never_raise(job):
    folder = job("""
        import numpy
        with phase('a, "b"\\nc'):
            for _ in range(2):
                log(loss=numpy.float32("nan"), step=numpy.int64(3), time=2, text="x", no=None)
                log(many=numpy.ones(2))
    """)
    assert markers(folder) == ['a, "b" c_start', 'a, "b" c_end']
    row, _ = metrics(folder)
    assert math.isnan(row.pop("loss"))
    assert row.pop("time") > 1e9
    assert row == {"step": 3, "logged_time": 2}
    assert job.stderr.count("'text' was not recorded") == 1


def test_ranks_all_log_but_only_one_marks(job):
    folder = job("""
        import os
        for rank in range(4):
            if os.fork() == 0:
                os.environ.update(RANK=str(rank + 4), LOCAL_RANK=str(rank), WORLD_SIZE="8")
                for step in range(300):
                    with phase("train"):
                        log(step=step, loss=rank)
                os._exit(0)
        for _ in range(4):
            os.wait()
    """)
    assert markers(folder) == ["train_start", "train_end"] * 300
    found = sorted((row["rank"], row["step"], row["loss"]) for row in metrics(folder))
    assert found == [(rank + 4, step, rank) for rank in range(4) for step in range(300)]


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}, None),
        ({"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}, None),
        ({"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_STEP_NUM_TASKS": "8"}, 5),
    ],
)
def test_a_recorder_started_for_one_rank_keeps_that_ranks_markers(job, variables, rank):
    folder = job("with phase('train'): log(loss=1)", **variables)
    assert markers(folder) == ["train_start", "train_end"]
    assert metrics(folder)[0].get("rank") == rank


@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_a_second_host_with_only_rank_set_keeps_its_phases(job, launcher):
    script = f"""
        import os, sys
        from unittest.mock import Mock
        for local in range(4):
            if os.fork() == 0:
                if {launcher == "torchrun"}:
                    os.environ.update(RANK=str(local + 4), LOCAL_RANK=str(local), WORLD_SIZE="8")
                else:
                    torch = Mock(get_rank=lambda: local + 4, get_world_size=lambda: 8)
                    sys.modules["torch.distributed"] = torch
                with phase("train"):
                    log(loss=1)
                os._exit(0)
            os.wait()
    """
    assert markers(job(script, RANK="1", WORLD_SIZE="2")) == ["train_start", "train_end"]


def test_threads_and_forks_leave_a_phase_one_interval(job):
    folder = job("""
        import os, threading
        def elsewhere():
            log(loss=1)
            with phase("eval"):
                log(loss=2)
        with phase("eval"):
            thread = threading.Thread(target=elsewhere)
            thread.start()
            thread.join()
            if os.fork():
                os.wait()
    """)
    assert markers(folder) == ["eval_start", "eval_end"]
    assert without_time(metrics(folder)) == [{"loss": 1}, {"eval/loss": 2}]


def test_cuda_is_synchronised_only_when_asked_and_already_in_use(job):
    folder = job("""
        import sys
        from unittest.mock import Mock
        with phase("a", sync=True):
            assert "torch" not in sys.modules
        cuda = sys.modules.setdefault("torch", Mock()).cuda
        for in_use, sync, calls in (False, True, 0), (True, False, 0), (True, True, 2):
            cuda.is_initialized.return_value = in_use
            with phase("a", sync=sync):
                pass
            assert cuda.synchronize.call_count == calls
        cuda.synchronize.side_effect = RuntimeError("device-side assert")
        with phase("a", sync=True):
            pass
    """)
    assert markers(folder) == ["a_start", "a_end"] * 5
