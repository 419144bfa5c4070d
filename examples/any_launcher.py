"""One script for a laptop and for an allocation.

python any_launcher.py DATA LABEL MODEL
srun python any_launcher.py DATA LABEL MODEL
mpiexec -n 8 python any_launcher.py DATA LABEL MODEL
"""

import sys

from dlmdist import DecisionListMachine
from dlmdist.engine.clusters import connect

data, label, output = sys.argv[1:]

with connect():  # only the first task goes on from here; the others are its workers
    model = DecisionListMachine(max_rules=10).fit(data, label)

model.save(output)
print(model.describe())
