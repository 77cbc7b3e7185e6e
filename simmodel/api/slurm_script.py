"""The text of a batch's Slurm script. No name from a user's file reaches it unquoted."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SCRIPT_FILE, CLUSTER_FILE, RESULTS_FOLDER = "job.sbatch", "cluster.yaml", "results"
CALIBRATION, TRIAL = "calibration", "launcher-trial"
"""The two steps that are not cases. Each step has a file in `placements`."""

_PREPARE = r"""
set -uo pipefail

# Slurm runs a copy of this script, so look for the folder that holds the original.
: "${SLURM_JOB_ID:?submit this with sbatch}"
submitted=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=//p')
for folder in "$(dirname -- "${submitted:-$0}")" "${SLURM_SUBMIT_DIR:-.}" "$written_in" ""; do
  cmp -s -- "$0" "$folder/job.sbatch" && break
done
[[ $folder ]] || { echo "error: submit job.sbatch from within its folder" >&2; exit 2; }
cd -- "$folder" && mkdir -p results || exit 2

[[ -x $installed ]] || installed=$(command -v simmodel)
simmodel=${SIMMODEL:-$installed}
[[ $simmodel ]] || { echo "error: simmodel is not on the PATH; set SIMMODEL" >&2; exit 2; }
mpiexec=$(dirname -- "$simmodel")/mpiexec
[[ -x $mpiexec ]] || mpiexec=mpiexec

# launch STEP COMMAND…: a rank for each line of placements/STEP, on the job's node of that number.
launch() {
  local hosts=$PWD/results/hosts ranks
  scontrol show hostnames |
    awk 'NR == FNR { host[NR - 1] = $0; next } { print host[$0] }' - "placements/$1" >"$hosts"
  ranks=$(grep -c . "$hosts")
  shift
  if [[ ${launcher[0]} == *srun ]]; then
    SLURM_HOSTFILE=$hosts "${launcher[@]}" --nodes="$(sort -u "$hosts" | grep -c .)" \
      --ntasks="$ranks" --distribution=arbitrary --overcommit --cpu-bind=none \
      --kill-on-bad-exit=1 "$@"
  else
    OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none \
      "${launcher[@]}" -machinefile "$hosts" -n "$ranks" "$@"
  fi
}

# Which launcher suits the MPI that mpi4py loads differs from site to site.
choose_launcher() {
  local way
  for way in "" --mpi=pmix --mpi=pmi2 mpiexec; do
    if [[ $way == mpiexec ]]; then launcher=("$mpiexec"); else launcher=(srun $way); fi
    launch launcher-trial timeout 300 "$simmodel" run launcher-trial.yaml \
      >>results/launcher-trials.log 2>&1 && return
  done
  echo "error: no launcher starts this MPI's ranks; see results/launcher-trials.log" >&2
  return 1
}

# run_case NAME FLAG…: what is already in results stays, so the job can be submitted again.
run_case() {
  local name=$1
  shift
  if [[ -e results/runs/$name/result.json ]] ||
    launch "$name" "$simmodel" run "scenarios/$name.yaml" "${plugins[@]}" \
      --cluster results/cluster.yaml --out "results/runs/$name" "$@"; then
    ran+=("scenarios/$name.yaml")
  else
    echo "error: the case $name failed" >&2
    status=1
  fi
}
"""

_MAIN = """
main() {{
  local ran=() status=0
  ((${{#launcher[@]}})) || choose_launcher || return
  echo "Job $SLURM_JOB_ID on $SLURM_JOB_NODELIST, launching with ${{launcher[*]}}"
  [[ -e results/cluster.yaml ]] ||
    {calibration} || return
{cases}
  ((${{#ran[@]}})) || return 1
  "$simmodel" validate "${{ran[@]}}" "${{plugins[@]}}" --cluster results/cluster.yaml \\
    --measured results/runs --out results/validation --force || status=1
  echo "Bring home $PWD/results"
  return $status
}}

main 2>&1 | tee -a results/job.log
"""


@dataclass(frozen=True)
class Script:
    folder: Path
    installed: Path
    """The command where the script was written, which may not exist where it runs."""
    directives: Sequence[str]
    setup: Sequence[str]
    launcher: Sequence[str]
    """With none, the script finds one that works."""
    plugins: Sequence[str]
    calibrates_with: str | None
    """A case's name. With none, the cluster's own calibration is judged."""
    cases: Sequence[Sequence[str]]
    """Each one's name, and the flags of its run."""

    def text(self) -> str:
        plugins = [word for plugin in self.plugins for word in ("--plugin", plugin)]
        head = [
            "#!/bin/bash",
            *(f"#SBATCH {directive}" for directive in self.directives),
            "",
            "# Calibrates, runs each case, and validates. All that it finds goes into results.",
            *self.setup,
            f"written_in={shlex.quote(str(self.folder))}",
            f"installed={shlex.quote(str(self.installed))}",
            f"launcher=({shlex.join(self.launcher)})",
            f"plugins=({shlex.join(plugins)})",
        ]
        calibration = f"cp {CLUSTER_FILE} results/cluster.yaml"
        if self.calibrates_with is not None:
            scenario = shlex.quote(f"scenarios/{self.calibrates_with}.yaml")
            calibration = (
                f'launch {CALIBRATION} "$simmodel" calibrate {scenario} "${{plugins[@]}}" \\\n'
                "      --force-noisy --out results/cluster.yaml"
            )
        cases = "\n".join(f"  run_case {shlex.join(case)}" for case in self.cases)
        return "\n".join(head) + _PREPARE + _MAIN.format(calibration=calibration, cases=cases)
