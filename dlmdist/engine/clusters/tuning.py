"""Adjustments to any cluster that dlmdist works on."""

from weakref import WeakSet, WeakValueDictionary, finalize

from distributed import Client, Scheduler, SchedulerPlugin, Worker

from dlmdist.engine.clusters.limits import USABLE_MEMORY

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


class _Lenience:
    """While it exists, a worker spills and pauses only above the share of its memory that a plan may use."""

    def __init__(self, worker: Worker) -> None:
        for name, least in (("memory_spill_fraction", USABLE_MEMORY), ("memory_pause_fraction", USABLE_MEMORY + 0.04)):
            if usual := getattr(worker.memory_manager, name):
                setattr(worker.memory_manager, name, max(usual, least))
                finalize(self, setattr, worker.memory_manager, name, usual)


_lenient: WeakValueDictionary[str, _Lenience] = WeakValueDictionary()


def keep_in_memory(worker: Worker, value: object) -> None:
    """For a value that every task reads. Spilling it would mean writing and reading it in every round."""
    lenience = _lenient[worker.id] = _lenient.get(worker.id) or _Lenience(worker)
    finalize(value, id, lenience)  # holds it for as long as the value lives
