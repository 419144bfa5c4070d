"""The dlmdist command, with the limits under which the jobs behave like large ones.

With STALL set to the name of a type of state, it stalls once it has saved two checkpoints of that type, so that a
signal finds it in mid-search.
"""

import itertools
import os
import time

import pytest

from dlmdist.cli.main import main
from dlmdist.engine.workdir import Checkpoint

LIMITS = {
    "dlmdist.certificate.options._SAMPLE_ROWS": 5000,
    "dlmdist.search.refine.searching._SHARED_ROWS_ON_WORKERS": 0,
    "dlmdist.search.refine.all_rows._PATIENCE": 5,
    "dlmdist.search.greedy.tuning.SMALL_WORK": 0,
}
save, calls = Checkpoint.save, itertools.count(1)


def save_and_stall(checkpoint, state, *, final):
    save(checkpoint, state, final=final)
    if type(state).__name__ == os.environ.get("STALL") and next(calls) == 2:
        print("stalled", flush=True)
        for _ in range(6000):  # one long sleep would miss a signal that another thread took
            time.sleep(0.1)


def set_limits(patch):
    for name, value in LIMITS.items():
        patch.setattr(name, value)


if __name__ == "__main__":
    set_limits(pytest.MonkeyPatch())
    Checkpoint.save = save_and_stall
    main()
