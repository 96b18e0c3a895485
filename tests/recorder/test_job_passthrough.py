"""The job cannot tell that it is recorded."""

import os
import signal
import subprocess
import termios
from contextlib import suppress

import pytest

from tests.recorder.recording import finish, logged, python, rows, run, start, wait_until


def test_both_streams_pass_through_byte_for_byte(gpus, tmp_path):
    job = python(r"""
        import os, sys
        os.write(1, sys.stdin.buffer.read() * 50000 + b"\xff no newline")
        os.write(2, b"\r 10%\r 20%\n")
    """)
    recorder = start(job, tmp_path, gpus.environment(), text=False)
    stdout, stderr = recorder.communicate(b"line\n")
    assert stdout == b"line\n" * 50000 + b"\xff no newline"
    assert b"\r 10%\r 20%\n" in stderr
    assert sorted(logged(tmp_path)) == [" 10%", " 20%", *["line"] * 50000, "\ufffd no newline"]


def test_a_flood_of_lines_is_kept_whole(gpus, tmp_path):
    small = "from wattline.recorder import appending; appending.MAX_PENDING_BYTES = 2**19"
    job = ["awk", 'BEGIN{for(i=1;i<=100000;i++)print "step",i,"loss",1/i}']
    result = run(job, tmp_path, gpus.environment(), setup=small, stdout=subprocess.DEVNULL)
    assert [int(line.split()[1]) for line in logged(tmp_path)] == list(range(1, 100001))
    assert "missing" not in result.stderr


def test_on_a_terminal_the_job_has_one_of_the_same_size(gpus, tmp_path):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (30, 111))
    job = python("""
        import os, sys, time
        print(sys.stdout.isatty(), sys.stderr.isatty(), os.get_terminal_size().columns)
        while os.get_terminal_size().columns != 90:
            time.sleep(0.01)
        print("resized", file=sys.stderr)
    """)
    recorder = start(job, tmp_path, gpus.environment(), stdout=theirs, stderr=theirs)
    wait_until(lambda: logged(tmp_path))
    termios.tcsetwinsize(theirs, (30, 90))
    recorder.send_signal(signal.SIGWINCH)
    assert finish(recorder).returncode == 0
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"True True 111\r\nresized\r\n" in shown
    assert logged(tmp_path) == ["True True 111", "resized"]


COUNTS_SIGNALS = python("""
    import signal, sys
    for number in set(signal.valid_signals()) - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, lambda number, _: print(number))
    print("ready")
    sys.stdin.read()
    exit(7)
""")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_reaches_the_job_once(gpus, tmp_path, send):
    heeded = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)"
    recorder = start(COUNTS_SIGNALS, tmp_path, gpus.environment(), setup=heeded)
    expected = ["ready"]
    for name in "INT", "USR1", "ALRM", "XCPU", "VTALRM", "ABRT", "RTMIN", "TERM":
        number = getattr(signal, f"SIG{name}")
        wait_until(lambda: logged(tmp_path) == expected)
        send(recorder.pid, number)
        expected.append(str(number))
    wait_until(lambda: logged(tmp_path) == expected)
    result = finish(recorder)
    assert (result.returncode, result.stdout.split()) == (7, expected)


def test_death_by_signal_is_128_plus_its_number(gpus, tmp_path):
    assert run(["sh", "-c", "kill -TERM $$"], tmp_path, gpus.environment()).returncode == 143


def test_nohup_still_holds_for_the_job(gpus, tmp_path):
    nohup = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    result = run(
        ["sh", "-c", "kill -HUP $$; echo alive"], tmp_path, gpus.environment(), setup=nohup
    )
    assert result.stdout == "alive\n"


def test_the_job_and_its_output_outlive_kill_9_of_the_recorder(gpus, tmp_path):
    job = python("""
        import sys
        print("before")
        sys.stdin.read()
        print("after\\n" * 50000, end="")
        print("the end", file=sys.stderr)
    """)
    recorder = start(job, tmp_path, gpus.environment())
    wait_until(lambda: logged(tmp_path))
    recorder.kill()
    recorder.wait()
    result = finish(recorder)
    assert result.stdout == "before\n" + "after\n" * 50000
    assert result.stderr.endswith("the end\n")
    assert rows(tmp_path / "gpu.csv")[-1]["after_gap"] == ""


def test_a_descendant_neither_holds_the_recorder_nor_loses_its_output(gpus, tmp_path):
    job = ["sh", "-c", "exec 3<&0; (read line <&3; echo late) & echo early"]
    recorder = start(job, tmp_path, gpus.environment())
    assert recorder.wait(30) == 0
    assert finish(recorder).stdout == "early\nlate\n"


def test_a_reader_that_leaves_ends_the_job_as_in_any_pipeline(gpus, tmp_path):
    recorder = start(["yes"], tmp_path, gpus.environment(), stderr=subprocess.DEVNULL)
    assert recorder.stdout.readline() == "y\n"
    recorder.stdout.close()
    assert recorder.wait(30) == 128 + signal.SIGPIPE
