"""A real Slurm of two nodes on this machine, which has no way out and leaves nothing behind.

The daemons live in network and process namespaces of their own. Each node has its own host name,
and its own temporary folder that the other cannot see.
"""

import os
import shutil
import subprocess

import pytest

_CONFIGURATION = """
ClusterName=trial
SlurmctldHost=head(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={0}/state
SlurmctldPidFile={0}/controller.pid
SlurmctldLogFile={0}/controller.log
SlurmdSpoolDir={0}/%n
SlurmdPidFile={0}/%n.pid
SlurmdLogFile={0}/%n.log
PlugStackConfig={0}/none.conf
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=east NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=4000
NodeName=west NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=4000
PartitionName=all Nodes=east,west Default=YES State=UP
"""

_START = r"""
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # Slurm resolves no address while there is only 127.0.0.1
hostname head
mkdir -p "$0"/{state,east,west,scratch}
printf '127.0.0.1 localhost head east west\n' >"$0/hosts"
mount --bind "$0/hosts" /etc/hosts
slurmctld -D >/dev/null 2>&1 &
for node in east west; do
  unshare --uts --mount bash -ec \
    'hostname $1; mount -t tmpfs none "$0/scratch"; exec slurmd -D -N $1' \
    "$0" $node >/dev/null 2>&1 &
done
until [[ $(sinfo -h -t idle -o %D) == 2 ]]; do sleep 0.2; done
export TMPDIR=$0/scratch
submit() {  # `sbatch --wait` would look only every half a minute
  local job=$(sbatch --parsable "$1")
  while [[ $(squeue -h -j $job) ]]; do sleep 0.5; done
  scontrol show job $job | grep -q JobState=COMPLETED
}
"""


def on_slurm(state, commands, cwd, timeout=180):
    """Runs shell commands on the head node. All daemons end when those do.

    `submit SCRIPT` waits for a job, and fails unless that succeeds.
    """
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    if os.geteuid() or not all(shutil.which(name, path=path) for name in ("slurmd", "slurmctld")):
        pytest.skip("a trial Slurm needs root, slurmd, slurmctld and slurm-client")
    state.mkdir()
    (state / "slurm.conf").write_text(_CONFIGURATION.format(state))
    apart = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
    return subprocess.run(
        [*apart, "bash", "-ec", _START + commands, state],
        cwd=cwd,
        env=os.environ | {"PATH": path, "SLURM_CONF": str(state / "slurm.conf")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
