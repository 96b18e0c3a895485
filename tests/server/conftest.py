import pytest

from tests.server.clients import bare_app


@pytest.fixture
def local(tmp_path):
    """An app and its site on loopback, with no token."""
    return bare_app(tmp_path / "data")


@pytest.fixture
def site(local):
    return local[1]


@pytest.fixture
def client(local):
    return local[0].test_client()
