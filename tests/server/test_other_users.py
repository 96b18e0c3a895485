"""A real server with default settings, as its own OS user and as a second one."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest

from tests.server.clients import Remote, bare_app, ok, upload
from tests.server.programs import listening
from tests.server.test_nginx import CONFIGURATION
from tests.serving import ROOT, free_port, started
from tests.store.logs import power_csv
from wattline.server.peer import is_own_user

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a socket's user")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started(data_dir := tmp_path_factory.mktemp("data")) as server:
        server.data_dir = data_dir
        server.run = upload(Remote(server.origin), {"power.csv": power_csv()})
        server.token = server.url.partition("?token=")[2]
        yield server


@pytest.fixture
def second_user():
    if os.geteuid():
        pytest.skip("only root can act as a second user")
    return NOBODY


@pytest.fixture
def status(program):
    def ask(*words, **user):
        command = [program("curl"), "-qsL", "--noproxy", "*", "-b", "", "-o", os.devnull]
        return int(subprocess.check_output([*command, "-w", "%{http_code}", *words], **user))

    return ask


def test_the_servers_own_user_needs_no_token(server, status):
    assert status(f"{server.origin}/api/runs") == 200
    assert status(server.origin.replace("127.0.0.1", "localhost")) == 200
    port = urlsplit(server.origin).port
    assert status("-H", "Host: localhost", f"http://[::ffff:127.0.0.1]:{port}/") == 200


def test_another_user_needs_the_token_or_a_link(server, status, second_user):
    run = f"{server.origin}/api/runs/{server.run}"
    for words in ([server.origin], [f"{run}/files/power.csv"], ["-X", "DELETE", run]):
        assert status(*words, **second_user) == 401
    assert status(f"{server.origin}/healthz", **second_user) == 200
    assert status(server.url, **second_user) == 200
    assert status("--oauth2-bearer", server.token, f"{run}/report", **second_user) == 200
    link = ok(Remote(server.origin).post("/api/links", json={"runs": [server.run]}))["url"]
    assert status(link, **second_user) == 200


def test_a_socket_that_was_closed_belongs_to_nobody():
    """The kernel lists it as root's, and a request that was sent on it is still carried out."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        client = socket.create_connection(address)
        accepted, peer = listener.accept()
        environ = {"SERVER_PROTOCOL": "HTTP/1.1", "REMOTE_ADDR": peer[0], "REMOTE_PORT": peer[1]}
        assert not is_own_user(environ, address)  # under another server than waitress
        assert is_own_user(environ | {"waitress.client_disconnected": object()}, address)
        client.close()
        assert not is_own_user(environ | {"waitress.client_disconnected": object()}, address)
        accepted.close()


def test_a_client_that_starts_programs_while_it_asks_is_let_in():
    """A child holds its parent's sockets for a moment, as when a recorder starts its job."""
    stop = threading.Event()

    def start_programs():
        while not stop.is_set():
            subprocess.run(["sh", "-c", "sleep 0.002; exec sleep 0.01 <&-"], stdin=client)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        client = socket.create_connection(address)
        accepted, peer = listener.accept()
        environ = {"SERVER_PROTOCOL": "HTTP/1.1", "REMOTE_ADDR": peer[0], "REMOTE_PORT": peer[1]}
        starters = [threading.Thread(target=start_programs) for _ in range(4)]
        for starter in starters:
            starter.start()
        try:
            answers = [
                is_own_user(environ | {"waitress.client_disconnected": object()}, address)
                for _ in range(50)
            ]
        finally:
            stop.set()
            for starter in starters:
                starter.join()
            client.close()
            accepted.close()
    assert answers.count(False) == 0


@pytest.mark.parametrize(
    "more",
    ["", 'proxy_http_version 1.1; proxy_set_header Connection "";', "proxy_set_header Host lab;"],
)
def test_a_plain_nginx_of_the_same_user_lets_nobody_in(server, program, status, tmp_path, more):
    port = free_port()
    location = f"location / {{ proxy_pass {server.origin}; {more} }}"
    (tmp_path / "nginx.conf").write_text(CONFIGURATION % (port, location))
    with listening([program("nginx"), "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"], port):
        assert status(f"http://127.0.0.1:{port}/api/runs") == 401
        assert status(f"http://127.0.0.1:{port}/?token={server.token}") == 200


def modes(folder, pattern):
    return {path.stat().st_mode & 0o077 for path in folder.glob(pattern)}


def test_an_existing_data_folder_becomes_private(tmp_path):
    shutil.copytree(ROOT / "tests/data/folder-v2", tmp_path / "data")
    for path in tmp_path.rglob("*"):
        path.chmod(0o755)
    bare_app(tmp_path / "data")
    assert modes(tmp_path, "data") == modes(tmp_path, "data/*") == {0}


def test_a_folder_that_holds_other_things_keeps_them_readable(tmp_path):
    (tmp_path / "train.py").touch()
    tmp_path.chmod(0o755)
    bare_app(tmp_path)
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    assert modes(tmp_path, "*/") == {0}


def test_all_that_the_server_writes_is_private(server):
    ok(Remote(server.origin).get(f"/api/runs/{server.run}/report"))
    assert modes(server.data_dir, "**/*") == {0}
