"""Two adjustments to any cluster that dlmdist works on."""

from weakref import WeakSet

from distributed import Client, Scheduler, SchedulerPlugin

_BATCHING_SECONDS = 0.001
"""Dask collects messages for up to 10 ms before it sends them, which doubles the time of a short round."""
_tuned: WeakSet[Client] = WeakSet()


class _Welcome(SchedulerPlugin):
    name, idempotent = "dlmdist", True

    def start(self, scheduler: Scheduler) -> None:  # type: ignore[override]
        for stream in scheduler.stream_comms.values():
            stream.interval = _BATCHING_SECONDS

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        """If all workers are lost at once, Dask waits for ever for the one that a task merely prefers."""
        scheduler.stream_comms[worker].interval = _BATCHING_SECONDS
        for task in scheduler.unrunnable:
            if task.loose_restrictions:
                task.worker_restrictions = task.host_restrictions = None


def tune(client: Client) -> None:
    if client not in _tuned:
        client.register_plugin(_Welcome())
        client.scheduler_comm.interval = _BATCHING_SECONDS
        _tuned.add(client)
