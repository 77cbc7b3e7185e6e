"""MPICH starts across the nodes of a real Slurm."""

import json
import shlex
import sys

from scenes import BIN, cluster, steps
from slurm import on_slurm

from simmodel.spec.yaml_files import to_yaml

# MPICH sends what follows UCX's address on the heap, and shortens only runs of zeros. So a start
# that would seldom fail in a fresh process nearly always fails in this one.
RANK = """
import json, os, random, sys
import simmodel

draws = random.Random(0)
used = [draws.randbytes(draws.randrange(600, 6000)) for _ in range(20_000)]
del used[::2]
result = simmodel.run("job.yaml")
if os.environ["PMI_RANK"] == "0":
    settings = [os.environ.get(name) for name in ("MPIR_CVAR_CH4_NETMOD", "FI_PROVIDER")]
    print(json.dumps([result.provenance.hosts, *settings]))
"""


def test_ranks_with_used_memory_start_under_each_launcher_and_keep_the_users_settings(tmp_path):
    (tmp_path / "rank.py").write_text(RANK)
    (tmp_path / "job.yaml").write_text(to_yaml(steps(cluster(2), {"compute": "1 ms"})))
    rank = shlex.join([sys.executable, "rank.py"])
    srun = f"timeout 60 srun --nodes=2 --mpi=pmi2 --kill-on-bad-exit {rank}"
    mpiexec = f"SLURM_MPI_TYPE=pmi2 salloc --nodes=2 {shlex.quote(str(BIN / 'mpiexec'))} -ppn 1"
    commands = [srun, f"FI_PROVIDER=tcp {srun}", f"{mpiexec} -n 2 {rank}"]
    done = on_slurm(tmp_path / "slurm", "\n".join(commands), tmp_path)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        [["east", "west"], "ofi", "^sockets"],
        [["east", "west"], "ofi", "tcp"],
        [["east", "west"], None, None],
    ]
