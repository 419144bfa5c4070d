#!/bin/bash
# One fit for each metric:  sbatch array-sweep.sh data.parquet --label label
# The fits share delta equally, so all their certificates hold together, and you may keep the model with the best one.
#SBATCH --job-name=dlmdist-sweep
#SBATCH --array=0-2
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=01:00:00
set -euo pipefail

metrics=(euclidean manhattan cosine) # --array needs an index for each
delta=0.05

metric=${metrics[SLURM_ARRAY_TASK_ID]}
# By the length of the list and not of the array, so that running one index again gives it the same share.
share=$(LC_ALL=C awk -v delta=$delta -v fits=${#metrics[@]} 'BEGIN { printf "%.17g", delta / fits }')
unset OMP_NUM_THREADS # or a value from the submitting shell would limit the threads
exec dlmdist train "$@" --metric "$metric" --delta "$share" -o "model-$metric.json"
