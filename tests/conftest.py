import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# As the commands do: our matrices are small, and NumPy's idle threads would spin on other cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def absent(reason):
    """Skip with a visible reason; fail instead where everything is meant to be installed."""
    if os.environ.get("WATTLINE_TESTS_NO_SKIP"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def samples():
    if not (SHARED / "samples").is_dir():
        pytest.skip("the sample logs are not in ../shared/samples")
    return SHARED / "samples"


@pytest.fixture(scope="session")
def meter():
    if not (SHARED / "meter").is_dir():
        pytest.skip("the recordings beside a meter are not in ../shared/meter")
    return SHARED / "meter"


@pytest.fixture(scope="session")
def example_folder(tmp_path_factory):
    from wattline.store.examples.run import example_files

    folder = tmp_path_factory.mktemp("example")
    for name, content in example_files().items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds the first of the named programs that is installed."""

    def find(*names):
        search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
        found = next(filter(None, (shutil.which(name, path=search) for name in names)), None)
        return found or absent(f"{names[0]} is not installed")

    return find
