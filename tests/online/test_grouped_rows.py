"""Certificates where rows come in groups, against known true risks."""

import numpy as np
import pandas as pd
import pytest
from online.oracles import binomial_limit, kl_limit, noisy_plane
from sklearn.naive_bayes import GaussianNB

from dlmdist import OnlineRidge, PNormPerceptron, certify_online
from dlmdist.certificate.groups import Groups
from dlmdist.online.order import order_groups

DELTA = 0.2


def visits(subjects, seed):
    """A subject's visits are nearly alike and share a label, which the first column foretells only in part."""
    random = np.random.default_rng(seed)
    X, y = noisy_plane(subjects, seed, columns=12, noise=0.25)
    subject = np.repeat(np.arange(subjects), random.integers(1, 16, subjects))
    return X[subject] + 0.01 * random.normal(size=(len(subject), 12)), y[subject], subject


def mean_loss_of_groups(model, X, y, subject):
    return pd.Series((model.predict(X) - y) ** 2).groupby(subject).mean().mean()


def streamed(X, y, groups):
    model = PNormPerceptron(random_order=True, delta=DELTA)
    for rows in (groups < 40, groups >= 40):
        model.partial_fit(X[rows], y[rows], groups=groups[rows])
    return model


FITS = {
    "perceptron": PNormPerceptron(delta=DELTA).fit,
    "kernel": PNormPerceptron(kernel="rbf", delta=DELTA).fit,
    "penalized": PNormPerceptron(select="penalized", delta=DELTA).fit,
    "unshuffled": PNormPerceptron(shuffle=False, random_order=True, delta=DELTA).fit,
    "ridge": OnlineRidge(delta=DELTA).fit,
    "ridge average": OnlineRidge(select="average", delta=DELTA).fit,
    "stream": streamed,
    "third party": lambda X, y, groups: certify_online(GaussianNB(), X, y, groups=groups, delta=DELTA),
}


def failures(fit, trials=15):
    new = visits(600, 1000)
    models = (fit(X, y, groups=subject) for X, y, subject in (visits(80, seed) for seed in range(trials)))
    return np.mean([model.certificate_.risk < mean_loss_of_groups(model, *new) for model in models])


@pytest.mark.parametrize("name", FITS)
def test_certificates_cover_the_risk_on_new_groups(name):
    assert failures(FITS[name]) <= DELTA


def test_they_would_not_if_the_groups_were_ignored():
    assert failures(lambda X, y, groups: FITS["kernel"](X, y), trials=5) > 0.5


def test_no_group_is_cut_by_a_checkpoint_and_a_group_is_not_learnt_in_one_run():
    *_, subject = visits(300, 0)
    order = order_groups(Groups(subject, 300, "groups"), 0, needs_head=True)
    learnt = subject[np.argsort(order.row_keys)]
    for rows, key in zip(order.checkpoints, order.keys_after(order.checkpoints), strict=True):
        assert (order.row_keys < key).sum() == rows
        assert not set(learnt[:rows]) & set(learnt[rows:])
    assert np.mean(np.diff(learnt) == 0) < 0.1


@pytest.mark.parametrize("estimator", [PNormPerceptron(), OnlineRidge()], ids=repr)
def test_the_certificate_is_the_kl_bound_on_the_mean_losses_of_unlearnt_groups(estimator):
    X, y, subject = visits(300, 0)
    frame = pd.DataFrame(X).add_prefix("c").assign(y=y, patient=[f"p{each}" for each in subject])
    certificate = estimator.fit(frame, "y", id="patient").certificate_
    order = order_groups(Groups(subject, 300, "id"), 0, needs_head=True)
    later = np.argsort(order.row_keys)[estimator.model_.hypothesis.rows :]
    groups, mean = len(set(subject[later])), mean_loss_of_groups(estimator, frame.iloc[later], y[later], subject[later])
    assert (certificate.rows, certificate.grouping) == (groups, "id")
    assert certificate.risk == pytest.approx(kl_limit(groups, mean, 0.05 / 14))
    assert "a new group's rows" in estimator.describe()


def test_copies_count_once():
    X, y = noisy_plane(200)
    model = PNormPerceptron().fit(np.repeat(X, 20, axis=0), np.repeat(y, 20))
    certificate = model.certificate_
    assert (certificate.grouping, certificate.rows) == ("copies", 200 - model.model_.hypothesis.rows // 20)
    assert certificate.risk == pytest.approx(binomial_limit(certificate.rows, round(certificate.loss), 0.05 / 14))


def test_too_few_groups_give_a_weak_bound_or_an_error():
    X, y = noisy_plane(600, noise=0)
    assert PNormPerceptron().fit(X, y, groups=np.arange(600) % 3).certificate_.risk > 0.8
    with pytest.raises(ValueError, match="1 group"):
        PNormPerceptron().fit(X, y, groups=np.zeros(600))


def test_a_certified_stream_refuses_old_groups_and_batches_without_groups():
    model = streamed(*visits(80, 0))
    X, y, subject = visits(80, 1)
    with pytest.raises(ValueError, match="same groups"):
        model.partial_fit(X, y, groups=subject)
    with pytest.raises(ValueError, match="needs the groups"):
        model.partial_fit(X, y)
    assert model.partial_fit(X, y, groups=subject + 80).certificate_.grouping == "groups"


def test_a_certified_stream_refuses_a_second_visit_of_its_subjects():
    def visit(seed):
        X, y = noisy_plane(300, seed)
        return pd.DataFrame(X).add_prefix("c").assign(y=y, patient=[f"p{row}" for row in range(300)])

    model = PNormPerceptron(random_order=True).partial_fit(visit(0), "y", id="patient")
    with pytest.raises(ValueError, match="same groups"):
        model.partial_fit(visit(1), "y")
