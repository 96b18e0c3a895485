"""Builds and steers the stand-in for NVML; nvml_stand_in.c lists its settings.

pynvml keeps a library loaded for good, so use it in a subprocess:

    gpus = StandIn(build(program("cc", "gcc"), tmp_path), tmp_path / "scenario")
    subprocess.run(command, env=gpus.environment())
    gpus.set("error.1", GPU_IS_LOST)
"""

import os
import subprocess
from pathlib import Path

NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
GPU_IS_LOST = 15
VERSION_MISMATCH = 18
UNKNOWN = 999


def build(compiler, folder, *flags):
    """Compiles the library into `folder`, and returns that folder."""
    source = Path(__file__).with_name("nvml_stand_in.c")
    library = folder / "libnvidia-ml.so.1"
    subprocess.run([compiler, "-shared", "-fPIC", *flags, "-o", library, source], check=True)
    return folder


def library_environment(library_folder):
    """This process's environment, with the stand-in's 8 healthy GPUs and no job settings."""
    unwanted = ("CUDA_", "WATTLINE_", "NVML_STAND_IN")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    search = filter(None, [str(library_folder), os.environ.get("LD_LIBRARY_PATH")])
    no_rapl = {"WATTLINE_POWERCAP": str(library_folder)}
    return kept | no_rapl | {"LD_LIBRARY_PATH": os.pathsep.join(search)}


class StandIn:
    """Two GPUs, at 100 and 110 W, until told otherwise."""

    def __init__(self, library_folder, scenario_folder):
        self.library_folder = library_folder
        self.scenario_folder = scenario_folder
        scenario_folder.mkdir()

    def set(self, name, value):
        draft = self.scenario_folder / "draft"
        draft.write_text(str(int(value)))
        draft.replace(self.scenario_folder / name)

    def environment(self, **more):
        scenario = {"NVML_STAND_IN": str(self.scenario_folder)}
        return library_environment(self.library_folder) | scenario | more
