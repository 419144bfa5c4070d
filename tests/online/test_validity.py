"""Certificates against known true risks, and the things that they rest on."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from online.oracles import binomial_limit, noisy_line, noisy_plane
from scipy import stats
from sklearn.linear_model import SGDClassifier

from dlmdist import OnlineRidge, PNormPerceptron, certify_online
from dlmdist.certificate import draw as list_draw
from dlmdist.data.opening import open_table
from dlmdist.online import shuffle
from dlmdist.online.order import head_size, keys_of, order_rows
from dlmdist.online.training import train
from dlmdist.settings.online import PerceptronSettings

DELTA = 0.3  # so large that a bound which is too small would fail often
GRID = np.linspace(-1, 1, 9)[:, None]
CHANCE = np.array([0.2, 0.1, 0.3, 0.35, 0.5, 0.6, 0.8, 0.7, 0.9])


def draw(rows, seed):
    """From a population on nine points, stored sorted by label. The label is 1 with the point's CHANCE."""
    random = np.random.default_rng(seed)
    points = random.integers(9, size=rows)
    y = (random.random(rows) < CHANCE[points]).astype(int)
    order = np.argsort(y)
    return GRID[points][order], y[order]


def true_risk(model):
    """The mean squared error, which for predictions of 0 and 1 is the error rate."""
    predicted = model.predict(GRID)
    return np.mean(CHANCE * (1 - predicted) ** 2 + (1 - CHANCE) * predicted**2)


def streamed(estimator, X, y):
    """Stops at the certificate that looks best."""
    order, models = np.random.default_rng(0).permutation(len(y)), []
    for rows in np.split(order, [250, 300, 350]):
        models.append(estimator.partial_fit(X[rows], y[rows]).model_)
    estimator.model_ = min(models, key=lambda model: model.certificate.risk)
    return estimator


FITS = {
    "perceptron": lambda X, y: PNormPerceptron(delta=DELTA).fit(X, y),
    "perceptron grid": lambda X, y: PNormPerceptron([2, 3, 6], delta=DELTA).fit(X, y),
    "perceptron penalized": lambda X, y: PNormPerceptron(select="penalized", delta=DELTA).fit(X, y),
    "perceptron kernel": lambda X, y: PNormPerceptron(kernel="rbf", delta=DELTA).fit(X, y),
    "perceptron stream": lambda X, y: streamed(PNormPerceptron(random_order=True, delta=DELTA), X, y),
    "ridge": lambda X, y: OnlineRidge(delta=DELTA).fit(X, y),
    "ridge penalized": lambda X, y: OnlineRidge(select="penalized", delta=DELTA).fit(X, y),
    "ridge average": lambda X, y: OnlineRidge(select="average", delta=DELTA).fit(X, y),
    "ridge kernel": lambda X, y: OnlineRidge(kernel="rbf", delta=DELTA).fit(X, y),
    "ridge stream": lambda X, y: streamed(OnlineRidge(y_range=(0, 1), random_order=True, delta=DELTA), X, y),
    "third party": lambda X, y: certify_online(SGDClassifier(random_state=0), X, y, delta=DELTA),
}
PAPER_BOUNDS = {
    "perceptron penalized": {"paper", "margin_bound"},
    "ridge penalized": {"paper"},
    "ridge average": {"paper", "eigenvalue_bound"},
}


@pytest.mark.parametrize("name", FITS)
def test_certificates_cover_the_true_risk_on_sorted_samples(name):
    slacks = []
    for seed in range(30):
        model = FITS[name](*draw(400, seed))
        certificate = model.certificate_
        slacks.append(certificate.risk - true_risk(model))
        bounds = {bound: getattr(certificate, bound) for bound in ("paper", "margin_bound", "eigenvalue_bound")}
        assert {bound for bound, value in bounds.items() if value is not None} == PAPER_BOUNDS.get(name, set())
        assert all(bounds[bound] >= true_risk(model) for bound in PAPER_BOUNDS.get(name, ()))
    assert np.mean(np.array(slacks) < 0) <= DELTA
    assert np.median(slacks) < 0.2


def test_labels_that_are_noise_are_not_certified_although_a_kernel_memorises_them():
    X = np.random.default_rng(0).standard_normal((1500, 30))
    y = np.arange(1500) >= 750
    for select in ("checkpoint", "penalized"):
        assert PNormPerceptron(kernel="rbf", gamma=5.0, select=select).fit(X, y).certificate_.risk > 0.5


def order_of(rows, seed=0):
    return np.argsort(keys_of(seed, 0, rows))


def test_the_order_is_a_uniform_permutation():
    _, counts = np.unique([order_of(4, seed) for seed in range(4800)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.01


def test_the_order_is_the_draw_of_the_lists():
    np.testing.assert_array_equal(order_of(500, 7), list_draw.draw(500, 500, 7))


@pytest.mark.parametrize("rows", [2, 700, 150_000])
def test_the_key_after_some_rows_parts_them_from_the_rest(rows, monkeypatch):
    monkeypatch.setattr("dlmdist.online.order._KEPT_KEYS", 1000)
    learnt = [0, 1, rows // 3, rows - 1, rows]
    ends = order_rows(rows, 3, needs_head=True).keys_after(learnt)
    assert [(keys_of(3, 0, rows) < end).sum() for end in ends] == learnt


@pytest.mark.parametrize("seed", [0, 1])
def test_noise_from_numpys_stream_of_the_same_seed_is_counted(seed):
    X, y = noisy_plane(10_000, seed=5, noise=0)
    flipped = np.random.default_rng(seed).random(10_000) < 0.05
    assert PNormPerceptron(random_state=seed).fit(X, y ^ flipped).certificate_.risk > 0.05


@pytest.mark.parametrize("select", ["checkpoint", "penalized"])
def test_the_certificate_counts_the_errors_of_predict_on_unlearnt_rows(select):
    X, y = noisy_plane(3000)
    model = PNormPerceptron([2, 4], select=select).fit(X, y)
    later, certificate = order_of(3000)[model.model_.hypothesis.rows :], model.certificate_
    assert (certificate.rows, certificate.loss) == (len(later), (model.predict(X[later]) != y[later]).sum())
    hypotheses = 2 * (2400 if select == "penalized" else 14)  # the first two checkpoints fall together
    assert certificate.risk == pytest.approx(binomial_limit(len(later), certificate.loss, 0.05 / hypotheses))


def test_a_grid_pays_for_its_choice():
    X, y = noisy_line(2000)
    alphas = [0.01, 10.0, 1000.0]
    for select in ("checkpoint", "penalized", "average"):
        singles = [OnlineRidge(alpha, select=select, delta=0.05 / 3).fit(X, y) for alpha in alphas]
        best, grid = min(singles, key=lambda m: m.certificate_.risk), OnlineRidge(alphas, select=select).fit(X, y)
        assert grid.alpha_ == best.alpha_
        assert grid.certificate_.risk == pytest.approx(best.certificate_.risk)
        assert grid.certificate_.paper == pytest.approx(best.certificate_.paper)


def test_counted_rows_reach_neither_the_encoding_nor_the_range():
    X, y = noisy_line(1000)
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=np.where(X[:, 0] > 0, "up", "down"))
    counted, changed, y_changed = order_of(1000)[head_size(1000) :], frame.copy(), y.copy()
    changed.loc[counted, "a"], changed.loc[counted, "b"], changed.loc[counted, "kind"] = 1e6, np.nan, "other"
    y_changed[counted] = -1e6
    first, second = OnlineRidge().fit(frame, y).model_, OnlineRidge().fit(changed, y_changed).model_
    assert (first.encoding, first.y_range) == (second.encoding, second.y_range)
    assert first.certificate.online_rows == len(counted) >= first.certificate.rows


def write_parts(folder, X, y, cuts):
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=np.where(X[:, 1] > 0, "up", "down"), label=y)
    for number, rows in enumerate(np.split(np.arange(len(y)), cuts)):
        frame.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
    return frame, str(folder / "*.parquet")


@pytest.fixture
def spilling(monkeypatch):
    monkeypatch.setattr("dlmdist.engine.resources.Resources.room_for_blocks", 0)
    monkeypatch.setattr(shuffle, "SPILL_ABOVE_BYTES", 0)
    monkeypatch.setattr(shuffle, "BUCKET_BYTES_ON_DISK", 5000)


def train_as_if_large(files, **options):
    table = replace(open_table(files, "label"), in_memory=False)
    return train(table, PerceptronSettings(), **options)


def test_files_buckets_and_spilling_do_not_change_the_model(tmp_path, spilling, monkeypatch):
    X, y = noisy_plane(3000)
    frame, files = write_parts(tmp_path, X[np.argsort(y)], np.sort(y), [7, 1500, 1501])
    expected = PNormPerceptron().fit(frame, "label").model_
    assert train_as_if_large(files, workdir=tmp_path / "spill") == expected
    assert list((tmp_path / "spill").iterdir()) == []
    monkeypatch.setattr(shuffle, "BUCKET_BYTES_IN_MEMORY", 1000)
    assert PNormPerceptron().fit(frame, "label").model_ == expected
    assert PNormPerceptron(random_state=1).fit(frame, "label").model_.hypothesis != expected.hypothesis


def test_reading_a_small_table_as_one_part_does_not_change_the_model(monkeypatch):
    X, y = noisy_plane(8000, columns=100)
    assert len(open_table(X, y).parts) > 1
    expected = PNormPerceptron().fit(X, y).model_
    assert PNormPerceptron().fit(X, da.from_array(y, 3000)).model_ == expected
    monkeypatch.setattr("dlmdist.online.training._UNSPLIT_BYTES", 0)
    assert PNormPerceptron().fit(X, y).model_ == expected


def test_spilled_rows_are_private_and_are_deleted_after_an_interruption(tmp_path, spilling):
    _, files = write_parts(tmp_path, *noisy_plane(1000), [500])
    modes = []

    def interrupt(stage, done, total):
        if stage == "Learning":
            modes.extend(folder.stat().st_mode & 0o777 for folder in (tmp_path / "spill").iterdir())
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_as_if_large(files, workdir=tmp_path / "spill", progress=interrupt)
    assert modes == [0o700]
    assert list((tmp_path / "spill").iterdir()) == []


def test_workers_give_the_same_models(tmp_path, request, monkeypatch):
    monkeypatch.setattr(shuffle, "BUCKET_BYTES_IN_MEMORY", 30_000)
    _, files = write_parts(tmp_path, *noisy_plane(2000), [300, 900])

    def fits():
        third_party = certify_online(SGDClassifier(random_state=0), files, "label").certificate_
        ridges = [
            OnlineRidge([1, 9]).fit(files, "label", groups=groups).model_ for groups in (None, np.arange(2000) // 8)
        ]
        ridge_results = [(model.hypothesis, round(model.certificate.risk, 9), model.sketch) for model in ridges]
        return [PNormPerceptron(p).fit(files, "label").model_ for p in (2, [2, 5])], third_party, ridge_results

    expected = fits()
    request.getfixturevalue("client")
    assert fits() == expected


def test_magic_as_stored(shared):
    model = PNormPerceptron().fit(shared / "data" / "large" / "magic.parquet", "label")
    assert 0.2 < model.certificate_.risk <= 0.23
