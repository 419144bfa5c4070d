#!/bin/bash
# One fit on the cores of one node:  sbatch one-job.sh data.parquet --label label -o model.json
#SBATCH --job-name=dlmdist
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00

unset OMP_NUM_THREADS # or a value from the submitting shell would limit the threads
exec dlmdist train "$@"
