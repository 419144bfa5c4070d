import numpy as np
import pytest
from msgspec.structs import replace

from dlmdist.rules import views


def test_probabilities_are_smoothed_counts_that_agree_with_the_output(make_list):
    model = make_list()
    table = views.probabilities(model)
    assert table[0] == pytest.approx([0.1, 0.9], abs=0.02) and 0 < table[1, 1] < table[0, 0]
    assert table[2:5] == pytest.approx(np.full((3, 2), 0.5), abs=1e-5)
    assert table.astype(np.float32).argmax(axis=1).tolist() == [1, 0, 1, 0, 0, 1]


def test_the_linear_threshold_function_is_exact_for_a_long_list(make_list):
    model = make_list()
    model = replace(model, rules=model.rules * 240)
    weights, bias = views.linear_threshold(model)
    assert [abs(weight) for weight in weights] == [2 ** (1200 - i) for i in range(1200)]
    outputs = [rule.output == "yes" for rule in model.rules]
    for first, output in enumerate(outputs):
        against = sum(weights[i] for i in range(first + 1, 1200) if outputs[i] != output)
        assert (bias + weights[first] + against > 0) == output
    assert bias > 0
