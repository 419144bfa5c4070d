#!/bin/bash
# One fit on several nodes:  sbatch --nodes=8 many-nodes.sh data/ --label label -o model.json
# srun starts a task on each node, and the tasks form the cluster.
#SBATCH --job-name=dlmdist
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00

# export DLMDIST_INTERFACE=ib0  # to use InfiniBand
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dlmdist train "$@"
