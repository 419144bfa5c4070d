"""The learners that the default is set beside, each with its columns in the form that suits it."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

SPLITS = 30
"""FIGS and CART may split so often."""


def boosting():
    return HistGradientBoostingClassifier(random_state=0)


def cart(leaves=SPLITS + 1):
    return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0)


def figs():
    from imodels import FIGSClassifier

    return FIGSClassifier(max_rules=SPLITS, random_state=0)


def with_categories(X, X_test, most=250):
    """For boosting: text columns become categories, of which the commonest are kept."""
    if not isinstance(X, pd.DataFrame):
        return X, X_test
    both = pd.concat([X, X_test], ignore_index=True)
    for name in X.select_dtypes(exclude="number"):
        both[name] = both[name].where(both[name].isin(X[name].value_counts().index[:most])).astype("category")
    return both[: len(X)], both[len(X) :]


def one_hot(X, X_test):
    """For FIGS and CART: each of a text column's 30 commonest values becomes a column."""
    if not isinstance(X, pd.DataFrame):
        return X, X_test
    return tuple(pd.get_dummies(part).to_numpy(np.float32) for part in with_categories(X, X_test, 30))


def commonest_words(X, X_test, words):
    """For the peers that take no sparse matrix: its fullest columns, made dense."""
    if not sparse.issparse(X):
        return X, X_test
    kept = np.argsort(-X.getnnz(axis=0), kind="stable")[:words]
    return X[:, kept].toarray(), X_test[:, kept].toarray()
