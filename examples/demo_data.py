"""Writes tumours.csv into a folder, and the same rows split into train.csv and test.csv.

    python demo_data.py FOLDER

The rows are the Wisconsin diagnostic breast cancer data (Wolberg, Street and Mangasarian) that scikit-learn bundles.
"""

import sys
from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

bundle = load_breast_cancer(as_frame=True)
tumours = bundle.data.assign(diagnosis=bundle.target_names[bundle.target])
tumours.to_csv(Path(sys.argv[1]) / "tumours.csv", index=False)
for name, rows in zip(("train", "test"), train_test_split(tumours, test_size=0.2, random_state=0), strict=True):
    rows.to_csv(Path(sys.argv[1]) / f"{name}.csv", index=False)
