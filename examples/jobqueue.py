"""Fits on Slurm jobs that dask-jobqueue submits when there is work, and cancels afterwards.

python jobqueue.py DATA LABEL MODEL INTERFACE

INTERFACE is the network that this node shares with the compute nodes, such as ib0 or eth0.
"""

import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

from dlmdist import DecisionListMachine

data, label, output, interface = sys.argv[1:]

cluster = SLURMCluster(
    cores=2,
    processes=1,  # one worker for each job, so that its threads share their memory
    memory="4GB",
    walltime="01:00:00",
    interface=interface,
    security=True,  # without TLS, anyone who can reach a port can run code as you
    scheduler_options={"dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
)
cluster.adapt(minimum_jobs=0, maximum_jobs=4)  # for a large fit, raise the minimum, or call cluster.scale(jobs=4)

with cluster, Client(cluster):
    model = DecisionListMachine(max_rules=10).fit(data, label)

model.save(output)
print(model.describe())
