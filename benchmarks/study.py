"""Risk lists and required recalls, beside CART with 16 leaves and boosting.

    python benchmarks/study.py [SECTION...] [--seeds 1]

    risk     30 s   the AUC of objective="risk" with at most 15 rules
    recall   30 s   the specificity of min_recall=0.8

A peer's specificity is at the highest cut of its scores that recalls 0.8 of the test rows, so nothing certifies it.
"""

from functools import cache

import numpy as np
import peers
from common import at_least, at_most, first_rows, header, load, once_compiled, row, run_sections, section_parser
from sklearn.metrics import roc_auc_score, roc_curve

from dlmdist import DecisionListMachine

POSITIVE = {"bank": "yes", "adult": ">50K", "diabetes130": "<30"}
RECALL, RISK_RULES = 0.8, 15


@cache
def task(name, scale):
    X, y, X_test, y_test = first_rows(load(name), scale)
    return X, y == POSITIVE[name], X_test, y_test == POSITIVE[name]


def fit_lists(name, options, **settings):
    """A list for each seed, and their mean time over the default's."""
    X, y = task(name, options.scale)[:2]
    fits = [once_compiled(DecisionListMachine(random_state=at, **settings).fit, X, y) for at in range(options.seeds)]
    default = np.mean([default_seconds(name, options.scale, seed) for seed in range(options.seeds)])
    seconds = np.mean([fit.seconds for fit in fits])
    return [fit.result for fit in fits], (f"{seconds:.2f}", at_most(seconds / default, 2))


@cache
def default_seconds(name, scale, seed):
    return once_compiled(DecisionListMachine(random_state=seed).fit, *task(name, scale)[:2]).seconds


@cache
def peer_scores(name, scale):
    """CART's and boosting's, on the test rows."""
    X, y, X_test, _ = task(name, scale)
    prepared = (peers.cart(16), *peers.one_hot(X, X_test)), (peers.boosting(), *peers.with_categories(X, X_test))
    return [model.fit(train, y).predict_proba(test)[:, 1] for model, train, test in prepared]


def mean_rules(models):
    return f"{np.mean([len(model.rules_) for model in models]):.0f}"


def risk(options):
    header("data", "rules", "AUC", "CART", "boosting", "seconds", "over the default's time")
    for name, target in {"bank": 0.87, "adult": 0.91, "diabetes130": 0.66}.items():
        X_test, y_test = task(name, options.scale)[2:]
        models, times = fit_lists(name, options, objective="risk", max_rules=RISK_RULES)
        ours = np.mean([roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) for model in models])
        theirs = (f"{roc_auc_score(y_test, scores):.3f}" for scores in peer_scores(name, options.scale))
        row(name, mean_rules(models), at_least(ours, target, ".3f"), *theirs, *times)


def recall(options):
    header("data", "rules", "test recall", "specificity", "CART", "boosting", "seconds", "over the default's time")
    for name, target in {"adult": 0.82, "diabetes130": 0.33}.items():
        X_test, y_test = task(name, options.scale)[2:]
        models, times = fit_lists(name, options, min_recall={True: RECALL})
        predicted = np.array([model.predict(X_test) for model in models])
        theirs = []
        for scores in peer_scores(name, options.scale):
            false_alarms, recalls, _ = roc_curve(y_test, scores, drop_intermediate=False)
            theirs.append(f"{1 - false_alarms[recalls >= RECALL][0]:.3f}")
        ours = f"{predicted[:, y_test].mean():.3f}", at_least(1 - predicted[:, ~y_test].mean(), target, ".3f")
        row(name, mean_rules(models), *ours, *theirs, *times)


if __name__ == "__main__":
    parser = section_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="how many seeds each list is trained with")
    run_sections(parser, (risk, recall))
