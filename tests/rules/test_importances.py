import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.feature_selection import SelectFromModel
from sklearn.tree import DecisionTreeClassifier

from dlmdist import DecisionListMachine
from dlmdist.rules.decision_list import Rule
from dlmdist.rules.importances import feature_importances
from dlmdist.rules.kinds import Threshold


def test_importances_are_those_of_the_same_tree(make_list):
    X = np.repeat([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0], [0, 0, 0]], [40, 8, 2, 1, 19], axis=0)
    y = np.repeat([1, 1, 0, 1, 0], [40, 8, 2, 1, 19])
    rules = [
        Rule((Threshold(column=at, below=False, threshold=0.5),), "yes", 0, 0, counts)
        for at, counts in enumerate([(0, 40), (2, 8)])
    ]
    model = replace(make_list(), rules=tuple(rules), default_counts=(19, 1))
    assert feature_importances(model) == pytest.approx(DecisionTreeClassifier().fit(X, y).feature_importances_)
    assert feature_importances(replace(model, rules=())).tolist() == [0, 0, 0]
    with_distances = feature_importances(make_list())
    assert with_distances.min() > 0 and with_distances.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_select_from_model_takes_a_frame_with_an_id():
    frame = pd.DataFrame(np.random.default_rng(4).normal(size=(400, 3)), columns=list("abc"))
    frame.insert(0, "id", [f"p{row}" for row in range(400)])
    selector = SelectFromModel(DecisionListMachine()).fit(frame, frame.b > 0)
    assert selector.get_feature_names_out().tolist() == ["b"]
    assert selector.transform(frame)[:, 0].tolist() == frame.b.tolist()
