#!/bin/bash
# job.sbatch
# Usage: sbatch job.sbatch [HEELER'S OPTIONS] train.py [ARGUMENTS]
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=4:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

HEELER_TOKEN=$(head -c 32 /dev/urandom | base64)
export HEELER_TOKEN

srun heeler run --nproc-per-node auto --hang-timeout auto --max-restarts 3 "$@"
code=$?

# On SIGUSR1, the script saves a checkpoint and exits with 75 to ask for more time.
if [ $code -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $code
