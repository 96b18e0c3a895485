import pytest
from flask import Flask

from wattline.store.library import Library


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path / "data")
    library.view_cache.init_app(Flask(__name__))
    return library
