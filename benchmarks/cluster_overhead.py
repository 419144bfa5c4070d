"""What a cluster of two worker processes adds to a small fit: python benchmarks/cluster_overhead.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import generated, header, row, timed

ROWS = 15_000
MOST_ADDED_SECONDS = 3.0
REPEATS = 3
START_AND_STOP = "from dlmdist.engine.clusters import connect\nwith connect(workers=2): pass"


def seconds(*arguments):
    """The best wall time of a Python process, after one run that may have to compile."""

    def run():
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    run()
    return timed(run, REPEATS)[0]


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    X, y = generated(ROWS, columns=10)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(folder / "table.parquet")
    train = ("-m", "dlmdist", "train", folder / "table.parquet", "--label", "label", "-o", folder / "model.json")
    header(f"fit of {ROWS:,} rows", "threads (s)", "--workers 2 (s)", "added (s)", f"at most {MOST_ADDED_SECONDS:g} s")
    for search, flags in (("default", ()), ("greedy", ("--search", "greedy"))):
        threads, workers = seconds(*train, *flags), seconds(*train, *flags, "--workers", 2)
        added = workers - threads
        row(search, f"{threads:.1f}", f"{workers:.1f}", f"{added:.1f}", "yes" if added <= MOST_ADDED_SECONDS else "no")
print(f"\nStarting and stopping the cluster alone takes {seconds('-c', START_AND_STOP):.1f} s.")
