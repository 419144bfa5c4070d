"""The greedy search as the method states it, slowly. It shares nothing with the product."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp

KINDS = ("ball", "hole", "halfspace", "threshold")


class Rule(NamedTuple):
    kind: str
    anchors: tuple
    column: int | None
    below: bool | None
    output: int
    border: int
    limit: float
    fires: np.ndarray

    @property
    def named(self):
        return {*self.anchors, self.border}


def distances(X, metric="euclidean", categorical=(), gamma=0.5, degree=2, coef0=1.0):
    """D[c, x], with every sum taken in column order."""
    X = np.asarray(X, dtype=np.float64)
    if metric == "precomputed":
        return X.T
    total = np.zeros((len(X), len(X)))
    for j, column in enumerate(X.T):
        u, v = column[:, None], column[None, :]
        same = (u == v) | (np.isnan(u) & np.isnan(v))
        if metric in ("cosine", "poly"):
            total += same if j in categorical else np.nan_to_num(u * v)
        else:
            gap = np.where(np.isnan(u - v) | (j in categorical), ~same, np.abs(u - v))
            total += gap if metric == "manhattan" else gap * gap
    own = np.diag(total)
    if metric == "cosine":
        lengths = np.sqrt(own)[:, None] * np.sqrt(own)
        return 1 - np.where(lengths > 0, total / np.where(lengths > 0, lengths, 1), 0)
    if metric == "poly":
        assert degree == 2
        kernel = (gamma * total + coef0) ** 2
        return np.diag(kernel)[:, None] + np.diag(kernel) - 2 * kernel
    return -np.vectorize(math.exp)(-gamma * total) if metric == "rbf" else total


class Oracle:
    def __init__(self, X, y, *, kinds, D=None, categorical=(), constrained=False, weights=None, max_rules=100):
        self.X, self.y, self.D = np.asarray(X, dtype=np.float64), np.asarray(y), D
        self.kinds, self.categorical, self.constrained, self.max_rules = kinds, categorical, constrained, max_rules
        self.classes = range(self.y.max() + 1)
        self.weights = weights or [1.0] * len(self.classes)

    def tests(self, rows):
        """Kind, anchors, column, side, scores and outputs, in the order that breaks ties."""
        y, D = self.y, self.D
        for c in rows if "ball" in self.kinds else ():
            yield "ball", (c,), None, None, D[c], [y[c]]
        for c in rows if "hole" in self.kinds else ():
            yield "hole", (c,), None, None, -D[c], [g for g in self.classes if g != y[c]]
        for a in rows if "halfspace" in self.kinds else ():
            for b in rows:
                if y[a] != y[b]:
                    yield "halfspace", (a, b), None, None, D[a] - D[b], [y[a]]
        for j in range(self.X.shape[1]) if "threshold" in self.kinds else ():
            yield "threshold", (), j, True, self.X[:, j], self.classes
            yield "threshold", (), j, False, -self.X[:, j], self.classes

    def best_rule(self, left, named, penalty, only):
        y, best, most = self.y, None, 0.0
        rows = np.flatnonzero(left)
        members = (y[:, None] == np.array(self.classes)) & left[:, None]
        for kind, anchors, column, below, scores, outputs in self.tests(rows.tolist()):
            if column in self.categorical:
                same = (scores[rows, None] == scores) | (np.isnan(scores[rows, None]) & np.isnan(scores))
                fires = same if below else ~same
            else:
                fires = scores < scores[rows, None]
            counts = fires.astype(np.float64) @ members
            for output in (output for output in outputs if only in (None, output)):
                cost = np.zeros(len(rows))
                for g in self.classes:
                    if g != output and self.weights[g]:
                        cost[counts[:, g] > 0] += penalty[g] * self.weights[g] * counts[counts[:, g] > 0, g]
                useful = self.weights[output] * counts[:, output] - cost
                allowed = np.full(len(rows), True) if column in self.categorical else y[rows] != output
                if self.constrained:
                    guarded = [r for r in {*named, *anchors} if left[r] and y[r] != output]
                    allowed &= ~fires[:, guarded].any(axis=1)
                    allowed &= ~(fires[np.arange(len(rows)), rows] & (y[rows] != output))
                useful[~allowed] = -np.inf
                i = np.lexsort((rows, counts.sum(axis=1), -useful))[0]
                if useful[i] > most:
                    border = int(rows[i])
                    best, most = Rule(kind, anchors, column, below, output, border, scores[border], fires[i]), useful[i]
        return best

    def grow(self, train, penalty, only):
        rules, left = [], train.copy()
        while len(rules) < self.max_rules and (len(set(self.y[left])) > 1 if only is None else only in self.y[left]):
            rule = self.best_rule(left, named_rows(rules), penalty, only)
            if rule is None:
                break
            rules.append(rule)
            left &= ~rule.fires
        return rules

    def finish(self, rules, train, only, prune=True):
        left = train & ~np.any([rule.fires for rule in rules], axis=0)
        sizes = np.bincount(self.y[left if left.any() else train], minlength=len(self.classes))
        default = int(np.argmax(sizes * self.weights)) if only is None else 1 - only
        rules = list(rules)
        while rules and rules[-1].output == default:
            rules.pop()
        for i in reversed(range(len(rules) if prune else 0)):
            rescued = rules[i].fires & train & (self.y == default)
            later = [rule for rule in rules[i + 1 :] if rule.output != default]
            if rules[i].output == default and not any((rescued & rule.fires).any() for rule in later):
                del rules[i]
        return rules, default

    def wrong(self, rules, default):
        predicted = np.full(len(self.y), default)
        for rule in reversed(rules):
            predicted[rule.fires] = rule.output
        return predicted != self.y

    def weight(self, rows):
        return (np.bincount(self.y[rows], minlength=len(self.classes)) * np.array(self.weights)).sum()

    def counted(self, rules, default, weighted=True):
        """The counted rows, and the errors on them."""
        counted, wrong = ~np.isin(np.arange(len(self.y)), list(named_rows(rules))), self.wrong(rules, default)
        share = counted.sum() * self.weight(counted & wrong) / (self.weight(counted) or 1)
        return int(counted.sum()), round(share) if weighted else int((counted & wrong).sum())

    def nats(self, rules, one_output):
        """The greedy code's length, as docs/guarantee.md gives it."""
        m, classes = len(self.y), len(self.classes)
        nats, held = -log_zeta(len(rules)) + math.log(classes), set()
        for i, rule in enumerate(rules):
            nats += math.log((i + len(self.kinds) / 2) / (sum(r.kind == rule.kind for r in rules[:i]) + 0.5))
            nats += len(rule.anchors) * math.log(m) + (rule.kind == "hole") * math.log(classes - 1)
            nats += (rule.kind == "threshold") * math.log(2 * self.X.shape[1] * (1 if one_output else classes))
            paid = not self.constrained or rule.column in self.categorical
            nats += paid * math.log(m)
            held |= rule.named if paid else set(rule.anchors)
        if self.constrained:
            nats += math.log(len(rules) + 1) + log_choose(m, len(named_rows(rules) - held))
        return nats

    def theorem1(self, rules, default, forms, delta, weighted=True):
        named, centres = named_rows(rules), {row for rule in rules for row in rule.anchors}
        m, d, r, k = len(self.y), len(named), len(rules), self.counted(rules, default, weighted)[1]
        u, cu = (sum(int(self.y[row]) for row in rows) for rows in (named, centres))
        v, cv = d - u, len(centres) - cu
        if r == 0:
            prior = 1 / 2
        elif set(self.kinds) == {"ball"}:
            prior = 2.0**-d / math.factorial(r) / (1 if self.constrained else v**cu * u**cv)
        elif set(self.kinds) == {"halfspace"}:
            prior = math.exp(log_zeta(r)) / (2 * u * v * (1 if self.constrained else d)) ** r
        elif self.constrained and forms != (None,):
            s = sum(self.y[row] == default for row in named - centres)
            prior = math.exp(log_zeta(s)) / math.comb(u if default else v, s)
        else:
            prior = math.exp(log_zeta(r)) / (2 * d ** (1 if self.constrained else 2)) ** r
        if m - d - k <= 0:
            return 1.0
        nats = (
            log_choose(m, d) + log_choose(m - d, k) - log_zeta(d) - log_zeta(k) - math.log(delta * prior / len(forms))
        )
        return 1 - math.exp(-nats / (m - d - k))

    def select(self, select, penalties, forms=(None,), folds=None, delta=0.05):
        """The chosen rules and default."""
        everything, entrants = np.ones(len(self.y), bool), []
        for penalty in penalties:
            for only in forms:
                grown = self.grow(everything, penalty, only)
                parts = [(folds != f, self.grow(folds != f, penalty, only)) for f in range(5 * (select == "cv"))]
                for length in [len(grown)] if select == "none" else range(len(grown) + 1):
                    rules, default = self.finish(grown[:length], everything, only, prune=select != "none")
                    if select == "none":
                        score = self.weight(self.wrong(rules, default))
                    elif select == "cv":
                        missed = [
                            self.wrong(*self.finish(part[:length], train, only)) & ~train for train, part in parts
                        ]
                        score = self.weight(np.any(missed, axis=0))
                    elif select == "theorem1":
                        score = self.theorem1(rules, default, forms, delta)
                    else:
                        score = binomial_bound(*self.counted(rules, default), self.nats(rules, only is not None), delta)
                    entrants.append(
                        (score if select in ("cv", "none") else round(score, 10), len(rules), rules, default)
                    )
        return min(entrants, key=lambda entrant: entrant[:2])[2:]


def named_rows(rules):
    return {row for rule in rules for row in rule.named}


def log_zeta(count):
    return math.log(6 / (math.pi * (count + 1)) ** 2)


def log_choose(n, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def binomial_bound(rows, errors, nats, delta):
    def excess(risk):
        k = np.arange(errors + 1)
        return (
            logsumexp(log_choose(rows, k) + k * math.log(risk) + (rows - k) * math.log1p(-risk))
            + nats
            - math.log(delta)
        )

    return 1.0 if errors >= rows or excess(1 - 1e-15) > 0 else brentq(excess, 1e-12, 1 - 1e-15, xtol=1e-14)
