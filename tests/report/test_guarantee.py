"""Printed bounds never claim more than the certificate."""

from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from dlmdist.report import guarantee
from dlmdist.report.guarantee import interval


@given(st.floats(1e-30, 1), st.floats(1e-300, 0.999))
def test_rounding_never_strengthens_a_claim(risk, delta):
    shown = Fraction(guarantee.percent_up(risk)[:-1]) / 100
    assert risk <= float(shown) <= risk * 1.0101
    assert Fraction(guarantee.confidence(delta)[:-1]) / 100 <= 1 - Fraction(repr(delta))


def test_round_figures_stay_round():
    assert (guarantee.percent_up(0.07), guarantee.percent_up(1), guarantee.confidence(0.05)) == ("7%", "100%", "95%")


def test_intervals_are_rounded_outwards():
    assert (interval(0.12399, 0.50001), interval(0, 1), interval(0.07, 0.07)) == (
        "12.3-50.1%",
        "0.0-100.0%",
        "7.0-7.0%",
    )
