"""`certify_online` with scikit-learn's learners, River's, and a plain class."""

import pickle

import numpy as np
import pandas as pd
import pytest
from online.oracles import binomial_limit, kl_limit, noisy_line, noisy_plane
from river import linear_model, preprocessing
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB

from dlmdist import certify_online
from dlmdist.online.order import keys_of


def later_rows(model, rows):
    return np.argsort(keys_of(0, 0, rows))[-model.certificate_.rows :]


@pytest.mark.parametrize(
    "learner",
    [SGDClassifier(random_state=0), GaussianNB(), preprocessing.StandardScaler() | linear_model.PAClassifier()],
)
def test_the_certificate_is_about_the_returned_predictor(learner):
    X, y = noisy_plane(800, noise=0.02)
    y = y.astype(bool)
    model = pickle.loads(pickle.dumps(certify_online(learner, X, y)))
    later = later_rows(model, 800)
    errors = (model.predict(X[later]) != y[later]).sum()
    assert model.certificate_.risk == pytest.approx(binomial_limit(len(later), errors, 0.05 / 7))
    assert model.certificate_.risk < 0.25
    assert model.certificate_.paper is None
    assert 0 < model.certificate_.cumulative_loss < 200


@pytest.mark.parametrize("learner", [SGDRegressor(random_state=0), linear_model.LinearRegression()])
@pytest.mark.parametrize(("loss", "power"), [(None, 2), ("absolute", 1)])
def test_regressors_are_certified_on_clipped_targets(learner, loss, power):
    X, y = noisy_line(800)
    model = certify_online(learner, X, y, loss=loss)
    later, top = later_rows(model, 800), np.ptp(model.y_range_) ** power
    mean = np.mean(np.abs(model.predict(X[later]) - y[later].clip(*model.y_range_)) ** power)
    assert model.certificate_.risk == pytest.approx(top * kl_limit(len(later), mean / top, 0.05 / 7))


def test_many_text_classes_text_columns_and_a_loss_of_ones_own():
    X, _ = noisy_plane(900)
    y = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    frame = pd.DataFrame({"size": 1e4 * X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right"), "y": y})

    def cost(truth, predicted):
        return (truth != predicted) * np.where(truth == "high", 3.0, 1.0)

    model = certify_online(GaussianNB(), frame, "y", loss=cost, max_loss=3, scale="auto")
    later = later_rows(model, 900)
    assert model.certificate_.loss == cost(y[later], model.predict(frame.iloc[later])).sum()
    with pytest.raises(ValueError, match=r"outside \[0, max_loss=0.5\]"):
        certify_online(GaussianNB(), frame, "y", loss=cost, max_loss=0.5)
    with pytest.raises(ValueError, match="needs max_loss"):
        certify_online(GaussianNB(), frame, "y", loss=cost)


class Memory:
    """Right on every row that it has learnt, and otherwise a guess."""

    def __init__(self):
        self.labels = {}

    def partial_fit(self, X, y):
        self.labels.update(zip(X[:, 0], y, strict=True))

    def predict(self, X):
        return [self.labels.get(x, 0) for x in X[:, 0]]


def test_no_learnt_row_is_counted():
    X, y = noisy_plane(1000, noise=0.5)
    learner = Memory()
    model = certify_online(learner, X, y, batch_size=37)
    assert model.certificate_.risk > 0.5
    assert len(model.learner_.labels) + model.certificate_.rows == 1000
    assert learner.labels == {}


def test_earlier_training_is_forgotten_and_the_result_cannot_go_stale():
    X, y = noisy_plane(500)
    model = certify_online(SGDClassifier(random_state=0).fit(X, y), X, y)
    assert model.certificate_ == certify_online(SGDClassifier(random_state=0), X, y).certificate_
    before = model.predict(X)
    model.learner_.partial_fit(X, 1 - y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_batch_learner_is_refused():
    from sklearn.svm import SVC

    with pytest.raises(TypeError, match="SVC has neither partial_fit"):
        certify_online(SVC(), *noisy_plane(50))


@pytest.mark.parametrize("labels", [("benign", "malignant"), (-1, 1)])
def test_rivers_two_class_learners_take_any_labels(labels):
    X, y = noisy_plane(600)
    second = y == y.max()
    learner = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    expected, model = certify_online(learner, X, second), certify_online(learner, X, np.take(labels, second))
    assert model.certificate_ == expected.certificate_
    assert np.array_equal(model.predict(X), np.take(labels, expected.predict(X)))
    with pytest.raises(ValueError, match="two-class"):
        certify_online(learner, X, np.arange(600) % 3)
