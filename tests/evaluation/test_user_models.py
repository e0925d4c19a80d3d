"""Models that give no probabilities, or that reject some column names, are still evaluated."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from quick_evaluation import evaluate_quickly, make_noisy_classification
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

X, y = make_noisy_classification(200)
FRAME = pd.DataFrame(X, columns=["height [cm]", 'a:"b"', "c d", "c_d"])
BOOSTER = LGBMClassifier(n_estimators=3, min_child_samples=2, n_jobs=1, verbose=-1)


def score_log_loss(model, X, y):
    return -log_loss(y, model.predict_proba(X))


def get_full_scores(result):
    return result.summary.query("method == 'all'").set_index(["model", "metric"]).score


@pytest.mark.parametrize("scorer", ["neg_log_loss", "neg_brier_score", "log_loss", score_log_loss])
def test_probability_scorer_is_nan_without_probabilities(scorer):
    models = {"linear": "linear", "ridge": RidgeClassifier()}
    result = evaluate_quickly(X, y, estimators=models, scoring={"loss": scorer, "f1": "f1"}, cv=2)
    assert get_full_scores(result).isna().tolist() == [False, False, True, False]
    assert result.headline == {"linear": "loss", "ridge": "f1"}


@pytest.mark.parametrize("models", [["kNN"], ["kNN", "linear"]])
def test_model_without_any_score_is_nan_and_explained(models):
    result = evaluate_quickly(X, y, estimators=models, scoring="neg_log_loss", cv=2)
    assert np.isnan(get_full_scores(result)["kNN", "neg_log_loss"])
    assert list(result.headline) == models[1:]
    assert "kNN cannot be scored by neg_log_loss: it gives no probabilities" in repr(result)


@pytest.mark.parametrize(
    ("target", "scorer"), [(y, lambda model, X, y: model.coef_), (X[:, 0], "neg_log_loss")]
)
def test_scorer_error_names_no_private_class(target, scorer):
    task = "classification" if target is y else "regression"
    with pytest.raises(ValueError, match=r"the (classifier|regressor)") as error:
        evaluate_quickly(X, target, scoring={"loss": scorer}, task=task, cv=2)
    assert "Precomputed" not in str(error.value)


@pytest.mark.filterwarnings("error:.*failed on the unencoded table")
def test_lightgbm_scores_do_not_depend_on_column_names():
    frame = FRAME.assign(**{"kind {x}": pd.Categorical(np.arange(200) % 3)})
    actual, expected = (
        get_full_scores(evaluate_quickly(table, y, estimators=BOOSTER, cv=2))
        for table in (frame, frame.set_axis(list("abcde"), axis=1))
    )
    assert actual.notna().all() and actual.equals(expected)


def test_nested_lightgbm_falls_back_to_an_array():
    with pytest.warns(UserWarning, match="failed on the unencoded table"):
        result = evaluate_quickly(FRAME, y, estimators=make_pipeline("passthrough", BOOSTER), cv=2)
    assert get_full_scores(result).notna().all()
