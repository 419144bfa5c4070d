"""A set covering machine of thresholds against pyscm: penalty 4, a conjunction, 10 rules.

pyscm-ml needs NumPy 1.26, so it runs in an environment of its own:

    python -m venv pyscm-environment && pyscm-environment/bin/pip install "numpy<2" pyscm-ml
    python benchmarks/against_pyscm.py pyscm-environment/bin/python [ijcnn1] [fashion_tops]
"""

import json
import subprocess
import sys
import tempfile

import numpy as np
from common import header, load, row, timed

from dlmdist import SetCoveringMachine

PENALTY, RULES = 4, 10
PEER = f"""
import json, sys, time
import numpy as np
from pyscm.scm import SetCoveringMachineClassifier

data = np.load(sys.argv[1])
X, y, times = data["X"].astype(np.float64), data["y"], []
while len(times) < 5 and sum(times) < 3:
    start = time.perf_counter()
    model = SetCoveringMachineClassifier(p={PENALTY}.0, model_type="conjunction", max_rules={RULES}).fit(X, y)
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), [np.flatnonzero(rule.classify(X) == 0).tolist() for rule in model.model_.rules]]))
"""


def steps(covers, y):
    """Each rule's usefulness, and the rows that it is the first to cover."""
    left = np.ones(len(y), bool)
    for cover in covers:
        rows = np.asarray(cover, np.int64)[left[cover]]
        left[rows] = False
        yield int((y[rows] == 0).sum() - PENALTY * (y[rows] == 1).sum()), rows.tolist()


def agreement(ours, theirs):
    for step, ((useful, rows), (peer_useful, peer_rows)) in enumerate(zip(ours, theirs, strict=False)):
        assert useful == peer_useful, f"step {step + 1}: usefulness {useful} against {peer_useful}"
        if rows != peer_rows:
            return f"equal up to a tie at step {step + 1}"
    return f"equal at all {min(len(ours), len(theirs))} steps"


def main(python, *names):
    header("data", "dlmdist, s", "pyscm, s", "times as fast", "usefulness")
    for name in names or ("ijcnn1", "fashion_tops"):
        X, y = load(name)[:2]
        y = (y == y.max()).astype(np.int64)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/data.npz", X=X, y=y)
            printed = subprocess.run([python, "-c", PEER, f"{folder}/data.npz"], check=True, stdout=subprocess.PIPE)
        peer_seconds, peer_covers = json.loads(printed.stdout)
        settings = {"form": "conjunction", "penalty": PENALTY, "max_rules": RULES, "select": "none"}
        machine = SetCoveringMachine(kinds=("threshold",), search="greedy", **settings)
        machine.fit(X, y)
        seconds, model = timed(lambda machine=machine, X=X, y=y: machine.fit(X, y), repeats=5)
        covers = [np.flatnonzero(fired) for fired in model.rule_matrix(X).T]
        verdict = agreement(list(steps(covers, y)), list(steps(peer_covers, y)))
        row(name, f"{seconds:.3f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}", verdict)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
