"""Row-by-row versions of the learners and bounds, written from their definitions. They import nothing of dlmdist."""

import numpy as np
from scipy import optimize, stats


def perceptron(X, signs, p=2):
    """The weights H_0..H_n, theta after each row, and 1 for each mistake."""
    theta, thetas, mistakes = np.zeros(X.shape[1]), [np.zeros(X.shape[1])], []
    for x, sign in zip(X, signs, strict=True):
        mistakes.append(sign * (link(theta, p) @ x) <= 0)
        theta = theta + mistakes[-1] * sign * x
        thetas.append(theta)
    return np.array([link(theta, p) for theta in thetas]), np.array(thetas[1:]), np.array(mistakes, dtype=float)


def link(theta, p):
    return np.sign(theta) * np.abs(theta) ** (p - 1)


def kernel_perceptron(gram, signs):
    """The dual weights of H_0..H_n, and 1 for each mistake."""
    duals = np.zeros((len(signs) + 1, len(signs)))
    for t, sign in enumerate(signs):
        duals[t + 1] = duals[t]
        duals[t + 1, t] = sign if sign * (duals[t] @ gram[t]) <= 0 else 0
    return duals, np.abs(duals[-1])


def kernel_ridge(gram, targets, alpha):
    """The dual weights of H_0..H_n, each solved afresh."""
    duals = np.zeros((len(targets) + 1, len(targets)))
    for t in range(1, len(targets) + 1):
        duals[t, :t] = np.linalg.solve(gram[:t, :t] + alpha * np.eye(t), targets[:t])
    return duals


def penalized_choice(losses, delta, max_loss):
    """`losses[t, i]` is H_t's loss on row i. Returns t."""
    n = losses.shape[1]
    penalties = max_loss * np.sqrt(np.log(2 * n * (n + 1) / delta) / (2 * (n - np.arange(n))))
    return int(np.argmin([losses[t, t:].mean() for t in range(n)] + penalties))


def binomial_limit(rows, errors, level):
    return stats.beta.isf(level, errors + 1, rows - errors) if errors < rows else 1.0


def kl_limit(rows, mean, level):
    def excess(risk):
        return rows * stats.entropy([mean, 1 - mean], [risk, 1 - risk]) + np.log(level)

    return optimize.brentq(excess, mean, 1 - 1e-12, xtol=1e-14)


def noisy_plane(rows, seed=0, columns=4, noise=0.1):
    """Standard normal rows, labelled by the sign of the first column, with a share of labels flipped."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns))
    return X, ((X[:, 0] > 0) ^ (random.random(rows) < noise)).astype(int)


def noisy_line(rows, seed=0, columns=3):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, columns))
    return X, X @ np.linspace(1, -0.5, columns) + 0.5 + 0.3 * random.standard_normal(rows)
