#!/bin/bash
# A fit that outlasts the walltime:  sbatch requeue.sh data/ --label label -o model.json
# Two minutes before the limit, the job puts itself back in the queue. Its next run resumes from the work folder.
#SBATCH --job-name=dlmdist
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

most_restarts=10
unset OMP_NUM_THREADS # or a value from the submitting shell would limit the threads

requeue() {
    if ((${SLURM_RESTART_COUNT:-0} < most_restarts)); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
}
trap requeue USR1

# In the background, because a shell runs no trap while it waits for a command in the foreground.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dlmdist train "$@" --workdir "work-$SLURM_JOB_ID" &
fit=$!
while kill -0 $fit 2>/dev/null; do
    wait $fit
done
wait $fit
