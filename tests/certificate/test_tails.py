import json
import math

import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmdist.certificate.tails import binomial_bound, kl_bound
from dlmdist.certificate.theorem1 import (
    BALLS,
    BALLS_AND_HOLES,
    HALFSPACES,
    Compression,
    list_prior_nats,
    theorem1_bound,
)


@pytest.fixture
def vectors(shared):
    return json.loads((shared / "bound_vectors.json").read_text())


def test_the_certificate_matches_the_reference_values(vectors):
    for case in vectors["certificate"]:
        risk = case.pop("risk")
        assert binomial_bound(**case) == pytest.approx(risk, rel=1e-9)


def test_theorem_1_matches_the_reference_values(vectors):
    for case in vectors["theorem1"]:
        name, named = case["list"], case["u"] + case["v"]
        kinds = HALFSPACES if "half" in name else BALLS_AND_HOLES if "holes" in name else BALLS
        compression = Compression(case["r"], (case["v"], case["u"]), (case.get("cv", 0), case.get("cu", 0)))
        prior = list_prior_nats(kinds, "constrained" in name, compression)
        risk = theorem1_bound(case["m"], named, case["m"] - named, case["k"], prior, case["delta"])
        assert risk == pytest.approx(case["risk"], rel=1e-9)


@given(st.integers(1, 10**9), st.integers(0, 60), st.floats(0, 3000), st.floats(1e-12, 0.999))
def test_the_bound_is_where_the_exact_tail_crosses_the_level(rows, errors, nats, delta):
    errors = min(errors, rows - 1)
    risk = binomial_bound(rows, errors, nats, delta)

    def log_tail(e):
        e = mpmath.mpf(e)
        return mpmath.log(sum(math.comb(rows, k) * e**k * (1 - e) ** (rows - k) for k in range(errors + 1)))

    with mpmath.workdps(50):
        assert log_tail(min(1.0, risk * (1 + 1e-9))) <= math.log(delta) - nats <= log_tail(risk * (1 - 1e-9))


@given(st.floats(0, 0.9), st.floats(1e-6, 0.5))
def test_the_kl_bound_spends_its_budget(mean, budget):
    e = kl_bound(mean, budget)
    spent = (mean * math.log(mean / e) if mean / e else 0) + (1 - mean) * math.log((1 - mean) / (1 - e))
    assert e > mean and spent == pytest.approx(budget, rel=1e-6)
