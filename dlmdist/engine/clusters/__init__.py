"""Starting and joining Dask clusters.

Every cluster that dlmdist starts has one shape. The coordinator's process holds the scheduler, and hands out a ticket:
an address and fresh TLS keys. A `Crew` keeps worker processes running on that ticket. On one machine there is one crew.
Under srun or mpiexec each task has one, and the ticket reaches the other tasks in a private file.
"""

from dlmdist.engine.clusters.connecting import connect
from dlmdist.engine.clusters.ticket import ClusterError

__all__ = ["ClusterError", "connect"]
