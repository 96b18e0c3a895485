import socket

import pytest

from tests.recorder.fake_server import TOKEN, serving
from tests.recorder.recording import finish, logged, python, run, start, wait_until
from wattline.recorder import client
from wattline.recorder.client import ServerApi, ServerError, push

ECHOES = python("""
    import sys, wattline
    for line in sys.stdin:
        with wattline.phase("eval"):
            wattline.log(loss=1)
            print(line, end="")
""")


@pytest.fixture
def server():
    with serving() as fake:
        yield fake


@pytest.fixture
def dead_server():
    """A port of ours on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs/sub dir").mkdir(parents=True)
    (tmp_path / "logs/sub dir/é #1?%.log").write_bytes(bytes(range(256)) * 9000)
    (tmp_path / "logs/empty.csv").touch()
    return tmp_path / "logs"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_push_sends_a_folder_whole_although_an_answer_is_lost(server, folder, monkeypatch, capfd):
    monkeypatch.setattr(client, "RETRY_WAITS_S", [0] * 3)
    server.answers_to_lose = 2
    server.problems = ["empty.csv is empty."]
    assert push(ServerApi(server.url + "/", TOKEN), [folder]) == f"{server.url}/runs/7"
    assert server.files == contents(folder)
    assert (server.name, server.finished) == ("logs", True)
    assert "empty.csv is empty." in capfd.readouterr().err


def test_push_names_the_cause_of_each_failure(server, dead_server, folder, tmp_path):
    (tmp_path / "bare").mkdir()
    for path, address, token, cause in [
        (folder, server.url, "wrong", "--token"),
        (folder, server.url, "a\nb", "token has characters"),
        (folder, server.url + "/elsewhere", TOKEN, "as a Wattline server does"),
        (folder, dead_server, TOKEN, "Cannot reach .*refused"),
        (folder, "http://", TOKEN, "not a server's address"),
        (folder, "127.0.0.1:port", TOKEN, "not a server's address"),
        (tmp_path / "absent", server.url, TOKEN, "absent does not exist"),
        (tmp_path / "bare", server.url, TOKEN, "no files"),
    ]:
        with pytest.raises(ServerError, match=cause):
            push(ServerApi(address, token), [path])
    assert not server.files


def test_a_stream_catches_up_after_an_outage_with_nothing_lost_or_doubled(gpus, server, tmp_path):
    folder = tmp_path / "run"
    recorder = start(ECHOES, folder, gpus.environment(), server.url, TOKEN)
    print("first", file=recorder.stdin, flush=True)
    wait_until(lambda: b"first" in server.files.get("output.log", b""))
    server.down = True
    print("second", file=recorder.stdin, flush=True)
    wait_until(lambda: server.refused and "second" in logged(folder))
    server.answers_to_lose = 2
    server.down = False
    result = finish(recorder)
    assert server.files == contents(folder)
    assert len(server.files) == 5
    assert (len(server.keys), server.name, server.finished) == (1, "run", True)
    assert f"{server.url}/runs/7" in result.stderr
    assert "wattline push" not in result.stderr


def test_a_dead_server_costs_a_short_wait_and_a_hint(gpus, dead_server, tmp_path):
    impatient = "options['exit_wait_s'] = 0.5"
    job = ["sh", "-c", "echo hi; exit 3"]
    result = run(job, tmp_path, gpus.environment(), server=dead_server, setup=impatient)
    assert (result.returncode, result.stdout) == (3, "hi\n")
    assert result.stderr.count("Cannot reach") == 1
    assert f"wattline push {tmp_path} --server {dead_server}" in result.stderr


def test_a_wrong_token_is_called_so_and_holds_nothing_up(gpus, server, tmp_path):
    result = run(["true"], tmp_path / "run", gpus.environment(), server=server.url, token="typo")
    assert result.stderr.count("refused the token as wrong") == 1
    assert "With the right token in WATTLINE_TOKEN" in result.stderr
    assert "will be sent" not in result.stderr and "typo" not in result.stderr
