import pytest

from tests.recorder.stand_in import StandIn, build


@pytest.fixture(scope="session")
def nvml_library(program, tmp_path_factory):
    return build(program("cc", "gcc"), tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def gpus(nvml_library, tmp_path):
    return StandIn(nvml_library, tmp_path / "scenario")
