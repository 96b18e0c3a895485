"""A real Slurm cluster of one node, whose GPUs are links to /dev/null.

It has a network, a host name and process ids of its own, which takes root. So it listens only on
its own loopback, and nothing of it outlives its first process.
"""

import os
import subprocess
import time

GPUS = 8
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost CPUs=8 Gres=gpu:{gpus}
PartitionName=all Nodes=localhost Default=YES
"""
# With no address but 127.0.0.1, the resolver says that the host has no IPv4.
START = """
hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit
munged --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file="$PWD/munged.pid" \
    --log-file="$PWD/munged.log" --seed-file="$PWD/munged.seed" || exit
slurmctld -D & slurmd -D &
touch started
wait
"""


def wait_for(is_done, what, seconds=150):
    deadline = time.monotonic() + seconds
    while not is_done():
        assert time.monotonic() < deadline, f"Still waiting for {what}."
        time.sleep(0.3)


class Cluster:
    def __init__(self, folder, environment):
        self.folder = folder
        self._environment = environment | {"SLURM_CONF": str(folder / "slurm.conf")}
        self._environment["PATH"] += f"{os.pathsep}/usr/sbin"
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, gpus=GPUS))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
        for gpu in range(GPUS):
            (folder / f"gpu{gpu}").symlink_to(os.devnull)  # Slurm wants a device
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

    def __enter__(self):
        apart = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        with (self.folder / "daemons.log").open("w") as log:
            self._first = subprocess.Popen(
                [*apart, "sh", "-c", START],
                cwd=self.folder,
                env=self._environment,
                stdout=log,
                stderr=log,
            )
        started = self.folder / "started"
        wait_for(lambda: started.exists() or self._first.poll() is not None, "Slurm")
        assert started.exists(), (self.folder / "daemons.log").read_text()
        return self

    def __exit__(self, *exception):
        self._first.kill()
        self._first.wait()

    def run(self, *command):
        """Run one of Slurm's commands, and return what it prints."""
        inside = ["nsenter", f"--target={self._first.pid}", "--net", "--uts", *map(str, command)]
        done = subprocess.run(
            inside, cwd=self.folder, env=self._environment, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr + (self.folder / "daemons.log").read_text()
        return done.stdout.strip()

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")
