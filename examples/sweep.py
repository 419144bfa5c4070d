"""Tries several metrics on two worker processes, and keeps the model with the best certificate.

python sweep.py DATA LABEL MODEL
"""

import sys

from dlmdist import DecisionListMachine
from dlmdist.engine.clusters import connect

data, label, output = sys.argv[1:]
metrics = ["euclidean", "manhattan"]
delta = 0.05 / len(metrics)  # so that the winner's certificate still holds with probability 0.95

with connect(workers=2):
    models = [DecisionListMachine(metric=metric, delta=delta, max_rules=10).fit(data, label) for metric in metrics]

best = min(models, key=lambda model: model.certificate_.risk)
best.save(output)
print(best.describe())
