"""Fits a Dask table on a scheduler that is already running.

python own_client.py SCHEDULER_FILE PARQUET LABEL MODEL
"""

import sys

import dask.dataframe as dd
from distributed import Client

from dlmdist import DecisionListMachine

scheduler_file, data, label, output = sys.argv[1:]

with Client(scheduler_file=scheduler_file):  # dlmdist uses whichever client is active
    table = dd.read_parquet(data)
    model = DecisionListMachine(max_rules=10).fit(table.drop(columns=label), table[label])

model.save(output)
print(model.describe())
