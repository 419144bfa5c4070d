"""The dlmdist command, which stalls once it has saved two checkpoints, so that a signal finds it in mid-search."""

import itertools
import time

from dlmdist.cli.main import main
from dlmdist.engine.workdir import Checkpoint

save, calls = Checkpoint.save, itertools.count(1)


def save_and_stall(checkpoint, state, *, final):
    save(checkpoint, state, final=final)
    if next(calls) == 2:
        print("stalled", flush=True)
        for _ in range(6000):  # one long sleep would miss a signal that another thread took
            time.sleep(0.1)


Checkpoint.save = save_and_stall
main()
