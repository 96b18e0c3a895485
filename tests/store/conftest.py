import pytest

from wattline.store.library import Library


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "data")
