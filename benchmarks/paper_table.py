"""The table of Marchand and Sokolova (JMLR 6, 2005): errors summed over 10-fold cross-validation, beside theirs.

python benchmarks/paper_table.py [SET ...]
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import dask
import numpy as np
import pandas as pd
from common import DATA, header, row
from sklearn.model_selection import KFold

from dlmdist import DecisionListMachine, SetCoveringMachine

SELECTIONS = ("cv", "theorem1")
KINDS = {"b": ("ball",), "bh": ("ball", "hole"), "hsp": ("halfspace",), "SCM": ("ball", "hole")}
LISTS = ("b", "b*", "bh", "bh*", "hsp", "hsp*")
PENALTIES = [{0: first, 1: second} for first, second in product((0.5, 1, 2, 4, math.inf), repeat=2)]
PUBLISHED = {
    "breastw": "18/18 20/20 15/14 18/16 22/18 20/18 15",
    "bupa": "123/112 115/117 124/119 123/118 117/117 110/117 103",
    "credit": "231/194 203/215 209/206 231/208 152/152 165/163 148",
    "glass": "44/36 44/34 37/35 44/30 39/34 38/34 36",
    "haberman": "80/89 89/104 74/68 80/65 78/68 69/68 68",
    "heart": "104/97 103/95 112/104 103/105 87/89 99/120 87",
    "pima": "213/198 230/192 204/212 212/203 178/182 187/175 175",
    "usvotes": "48/38 48/40 44/35 48/40 32/26 38/33 34",
}


def machine(column, select):
    kinds = KINDS[column.rstrip("*")]
    settings = {"kinds": kinds, "select": select, "search": "greedy", "scale": "none"}
    settings["candidates"] = 1000 if kinds == ("halfspace",) else "all"  # every row may anchor, in 4,096 pairs
    if column == "SCM":
        return SetCoveringMachine(penalty=[0.5, 1, 2, 4, math.inf], constrained=True, **settings)
    return DecisionListMachine(penalty=PENALTIES, constrained=column.endswith("*"), **settings)


def errors(name, column, select):
    frame = pd.read_csv(DATA / "paper" / f"{name}.csv")
    X, y = frame.drop(columns="label").to_numpy(np.float64), frame["label"].to_numpy()
    with dask.config.set(num_workers=1):  # the fits themselves run side by side
        return sum(
            int((machine(column, select).fit(X[train], y[train]).predict(X[test]) != y[test]).sum())
            for train, test in KFold(10, shuffle=True, random_state=0).split(X)
        )


def pairs(counts):
    return [f"{by_cv}/{by_bound}" for by_cv, by_bound in counts]


def main(names):
    print("Each cell is selection by cross-validation / by Theorem 1, with the paper's figures in brackets.")
    print("A star means constrained. The paper's SCM was tuned on the test folds.\n")
    columns = (*LISTS, "SCM")
    header("data", *columns)
    ours, theirs = np.zeros((len(columns), 2), int), np.zeros((len(columns), 2), int)
    with ProcessPoolExecutor() as pool:
        results = pool.map(errors, *zip(*product(names, columns, SELECTIONS), strict=True))
        for name in names:
            counts, published = [[next(results) for _ in SELECTIONS] for _ in columns], PUBLISHED[name].split()
            row(name, *(f"{found} ({cell})" for found, cell in zip(pairs(counts), published, strict=True)))
            ours += counts
            theirs += [[int(cell.split("/")[side]) for side in (0, -1)] for cell in published]
    totals = [*pairs(theirs[:-1]), theirs[-1, 0]]
    row("total", *(f"{found} ({cell})" for found, cell in zip(pairs(ours), totals, strict=True)))
    row("against the paper", *(f"{by_cv:+.1%}/{by_bound:+.1%}" for by_cv, by_bound in (ours / theirs - 1)[:-1]), "")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PUBLISHED))
