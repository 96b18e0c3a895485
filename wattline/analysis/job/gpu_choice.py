"""Tells which GPUs a job used, where a recording or a log states it."""

from collections.abc import Sequence

from wattline.analysis.gpus.devices import Gpu
from wattline.data_loaders.job_info import CommandLifetime


def default_gpus(gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]) -> list[Gpu]:
    """Return the GPUs that may count if the user chose none.

    That leaves out repeated logs of one GPU, and GPUs that a file says the job did not use.
    """
    stating = {gpu.placement for gpu in gpus if gpu.info.used_by_job}
    kept = set().union(*stated_gpus(gpus, commands))
    single = [gpu for gpu in gpus if gpu in kept and not gpu.repeats]
    return [gpu for gpu in single if gpu.info.used_by_job or gpu.placement not in stating]


def stated_gpus(
    gpus: Sequence[Gpu], commands: Sequence[CommandLifetime]
) -> tuple[list[Gpu], list[Gpu], list[Gpu]]:
    """Sort the GPUs by what the recorded commands say about them, into three lists.

    1. Those that a command used.
    2. Those that it may have used, as in a container that hides its processes.
    3. Those on hosts about which no command says anything.
    """

    def among(gpu: Gpu, ids: Sequence[str], host: str) -> bool:
        return gpu.info.uuid in ids or (gpu.host == host and gpu.index in ids)

    stating = [command for command in commands if command.used_gpus is not None]
    used = [gpu for gpu in gpus if any(among(gpu, c.used_gpus or (), c.host) for c in stating)]
    rest = [gpu for gpu in gpus if gpu not in used]
    possible = [gpu for gpu in rest if any(among(gpu, c.possible_gpus, c.host) for c in stating)]
    hosts = {command.host for command in stating}
    return used, possible, [gpu for gpu in rest if gpu not in possible and gpu.host not in hosts]
