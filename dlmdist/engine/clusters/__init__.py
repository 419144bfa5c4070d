"""Starting and joining Dask clusters.

Every cluster that dlmdist starts has one shape. The coordinator's process holds the scheduler, and makes the
credentials: an address and fresh TLS keys. A `WorkerPool` keeps worker processes connected with them. On one machine
there is one pool. Under srun or mpiexec each task has one, and the credentials reach the other tasks in a private file.
"""

from dlmdist.engine.clusters.connecting import connect
from dlmdist.engine.clusters.waiting import ClusterError

__all__ = ["ClusterError", "connect"]
