"""Upper confidence limits for a mean loss, in logarithms because the levels underflow any float."""

import math

import numpy as np

_NEWTON_STEPS = 100


def binomial_bound(rows: int, errors: int, nats: float, delta: float) -> float:
    """The largest e with P(Binomial(rows, e) <= errors) >= delta * exp(-nats)."""
    if errors >= rows:
        return 1.0
    level = math.log(delta) - nats
    if errors == 0:
        return -math.expm1(level / rows)
    # The log tail is concave, so Newton's steps from Chernoff's bound stay on the safe side of the root.
    risk = kl_bound(errors / rows, -level / rows)
    for _ in range(_NEWTON_STEPS):
        if risk >= 1.0:
            break
        log_tail, slope = _log_tail(rows, errors, risk)
        step = (log_tail - level) / slope
        if step < 1e-15 * risk:
            break
        risk -= step
    return risk


def kl_bound(mean: float, budget: float) -> float:
    """The largest e in [mean, 1] with kl(mean, e) <= budget."""
    if mean >= 1.0:
        return 1.0
    entropy = (mean * math.log(mean) if mean > 0 else 0.0) + (1 - mean) * math.log1p(-mean)
    # Both starts lie above the root: Pinsker's bound, and the root without the term in ln e. As kl is convex in e,
    # Newton's steps stay above it too.
    risk = min(mean + math.sqrt(budget / 2), -math.expm1((entropy - budget) / (1 - mean)))
    for _ in range(_NEWTON_STEPS):
        if not mean < risk < 1.0:
            break
        excess = entropy - mean * math.log(risk) - (1 - mean) * math.log1p(-risk) - budget
        step = excess * risk * (1 - risk) / (risk - mean)
        if step < 1e-13 * min(risk, 1 - risk):
            break
        risk -= step
    return max(mean, risk)


def log_choose(total: int, chosen: int) -> float:
    few, many = sorted((chosen, total - chosen))
    if many < 1000:
        return math.lgamma(total + 1) - math.lgamma(few + 1) - math.lgamma(many + 1)
    # Stirling's series for total! / many!, whose two logarithms would cancel.
    falling = (many + 0.5) * math.log1p(few / many) + few * (math.log(total) - 1) + (1 / total - 1 / many) / 12
    return falling - math.lgamma(few + 1)


def _log_tail(rows: int, errors: int, risk: float) -> tuple[float, float]:
    """ln P(Binomial(rows, risk) <= errors), and its derivative in risk."""
    # Terms more than 30 standard deviations below the last one add nothing to a float.
    counts = np.arange(errors, max(0, errors - 100 - int(30 * math.sqrt(errors))), -1)
    log_ratios = np.cumsum(np.log(counts / (rows - counts + 1)) + math.log1p(-risk) - math.log(risk))
    top = max(0.0, float(log_ratios.max()))
    log_sum = top + math.log(math.exp(-top) + float(np.exp(log_ratios - top).sum()))
    log_last = log_choose(rows, errors) + errors * math.log(risk) + (rows - errors) * math.log1p(-risk)
    return log_last + log_sum, -(rows - errors) / (1 - risk) * math.exp(-log_sum)
