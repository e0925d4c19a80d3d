"""SubsetEstimator passes its weights to the models inside scikit-learn's meta-estimators."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.metrics import accuracy_score, f1_score, r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier

from densel import StratifiedSampler, SubsetEstimator

rng = np.random.default_rng(0)
y = 1 * (np.arange(400) % 10 == 0)
X = rng.normal(size=(400, 3)) + y[:, None] / 2
TABLE_WEIGHTS = rng.uniform(0.5, 2, 400)
BALANCED_SAMPLER = StratifiedSampler(size=60, balance=True, task="classification", random_state=0)
PROPORTIONAL_SAMPLER = StratifiedSampler(size=100, task="classification", random_state=0)
recorded_weights = []


class RecordingClassifier(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None, check_input=True):
        recorded_weights.append(sample_weight)
        return super().fit(X, y, sample_weight, check_input)


class RecordingRegressor(Ridge):
    def fit(self, X, y, sample_weight=None):
        recorded_weights.append(sample_weight)
        return super().fit(X, y, sample_weight)


def add_scaler(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


def make_search(model, grid=None, **params):
    return GridSearchCV(model, grid or {}, cv=2, error_score="raise", **params)


def make_voting(*models):
    return VotingClassifier([(f"model{i}", model) for i, model in enumerate(models)], voting="soft")


TREE = RecordingClassifier(max_depth=2, random_state=0)
RIDGE = RecordingRegressor()
KNN = KNeighborsClassifier()
BOOSTED = AdaBoostClassifier(TREE, n_estimators=1)
WRAPPERS = {
    "pipeline": add_scaler,
    "grid": make_search,
    "named_scorer": lambda model: make_search(model, scoring="accuracy"),
    "scorers": lambda model: make_search(model, scoring=["accuracy", "recall"], refit="accuracy"),
    "randomized": lambda model: RandomizedSearchCV(model, {}, n_iter=1, cv=2),
    "halving": lambda model: HalvingGridSearchCV(model, {}, cv=2, random_state=0),
    "one_vs_rest": OneVsRestClassifier,
    "one_vs_one": OneVsOneClassifier,
    "output_code": lambda model: OutputCodeClassifier(model, code_size=3, random_state=0),
    "voting": lambda model: make_voting(model, TREE, "drop"),
    "stacking": lambda model: StackingClassifier([("model", model)], model, cv=2),
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "fixed_threshold": FixedThresholdClassifier,
    "tuned_threshold": lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=3),
    "self_training": SelfTrainingClassifier,
}
MODELS = {
    **{name: wrap(TREE) for name, wrap in WRAPPERS.items()},
    **{f"{name}_of_pipeline": wrap(add_scaler(TREE)) for name, wrap in WRAPPERS.items()},
    **{f"pipeline_of_{name}": add_scaler(wrap(TREE)) for name, wrap in WRAPPERS.items()},
    "rfe": RFE(TREE),
    "rfecv": RFECV(TREE, cv=2),
    "adaboost_in_pipeline": add_scaler(BOOSTED),
    "adaboost_in_voting": make_voting(BOOSTED, TREE),
    "adaboost_in_search": make_search(BOOSTED),
    "calibrated_search": CalibratedClassifierCV(make_search(TREE), cv=2),
    "search_of_search": make_search(make_search(TREE)),
    "steps_in_grid": make_search(
        add_scaler(LogisticRegression()), {"model": [TREE], "scale": [MinMaxScaler(), None]}
    ),
    "transformers": make_search(
        make_pipeline(
            make_column_transformer((StandardScaler(), [0, 1])), SelectFromModel(TREE), TREE
        )
    ),
    "own_scorers": make_voting(
        add_scaler(TREE),
        LogisticRegressionCV(Cs=1, cv=2),
        HistGradientBoostingClassifier(max_iter=1),
    ),
    "target": TransformedTargetRegressor(add_scaler(RIDGE)),
    "default_target": VotingRegressor(
        [("a", TransformedTargetRegressor()), ("b", add_scaler(RIDGE))]
    ),
    "stacking_regressor": StackingRegressor([("a", RidgeCV()), ("b", add_scaler(RIDGE))], cv=2),
}
pytestmark = pytest.mark.filterwarnings(
    "ignore:y contains no unlabeled", "ignore::FutureWarning", "error:The scoring"
)


@pytest.fixture(autouse=True, params=[False, True], ids=["no_routing", "routing"])
def routing(request):
    recorded_weights.clear()
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def assert_all_fits_are_weighted():
    assert recorded_weights
    for weights in recorded_weights:
        assert weights is not None and np.ptp(weights) > 0


@pytest.mark.parametrize("name", MODELS)
def test_weights_reach_every_model_and_the_score(name):
    fitted = SubsetEstimator(MODELS[name], BALANCED_SAMPLER).fit(X, y)
    assert_all_fits_are_weighted()
    metric = accuracy_score if is_classifier(fitted) else r2_score
    y_pred = pickle.loads(pickle.dumps(fitted)).predict(X)
    for weights in (None, TABLE_WEIGHTS):
        expected = metric(y, y_pred, sample_weight=weights)
        assert fitted.score(X, y, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", WRAPPERS)
def test_model_without_weights_raises_only_if_they_are_required(name):
    model = WRAPPERS[name](add_scaler(KNN))
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        SubsetEstimator(model, BALANCED_SAMPLER).fit(X, y)
    assert 0 <= SubsetEstimator(model, PROPORTIONAL_SAMPLER).fit(X, y).score(X, y) <= 1


def test_grid_candidate_without_weights_raises():
    search = make_search(add_scaler(TREE), {"model": [TREE, KNN]})
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        SubsetEstimator(search, BALANCED_SAMPLER).fit(X, y)


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_search_over_pipeline_weights_its_validation_scores(scoring):
    plain, scaled = (
        SubsetEstimator(make_search(model, scoring=scoring), BALANCED_SAMPLER).fit(X, y).estimator_
        for model in (TREE, add_scaler(TREE))
    )
    assert scaled.best_score_ == pytest.approx(plain.best_score_)


def test_score_uses_the_scorer_of_the_search():
    fitted = SubsetEstimator(make_search(TREE, scoring="f1_macro"), BALANCED_SAMPLER).fit(X, y)
    expected = f1_score(y, fitted.predict(X), average="macro", sample_weight=TABLE_WEIGHTS)
    assert fitted.score(X, y, TABLE_WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        BaggingClassifier(random_state=0),
        add_scaler(BaggingClassifier(KNN, random_state=0)),
        OneVsRestClassifier(BaggingClassifier(add_scaler(KNN), random_state=0)),
        CalibratedClassifierCV(FrozenEstimator(clone(KNN).fit(X, y)), cv=2),
    ],
)
@pytest.mark.filterwarnings("ignore:Since FrozenEstimator")
def test_meta_estimator_that_applies_weights_itself_restores_the_prior(model):
    fitted = SubsetEstimator(model, BALANCED_SAMPLER).fit(X, y)
    assert fitted.predict_proba(X)[:, 1].mean() < 0.25  # 0.1 with weights, and 0.5 without.


def test_error_names_the_model_without_routing_support():
    model = OneVsRestClassifier(BOOSTED)
    with pytest.raises(ValueError, match=r"routing .* AdaBoostClassifier does not support"):
        SubsetEstimator(model, BALANCED_SAMPLER).fit(X, y)
    SubsetEstimator(model, PROPORTIONAL_SAMPLER).fit(X, y)


def test_search_that_cannot_weight_its_scores_warns():
    with pytest.warns(UserWarning, match="scores are unweighted"):
        SubsetEstimator(make_search(add_scaler(BOOSTED)), BALANCED_SAMPLER).fit(X, y)
    assert_all_fits_are_weighted()


@pytest.mark.parametrize("name", ["grid_of_pipeline", "one_vs_rest", "voting", "stacking"])
def test_cross_validation_and_search_pass_table_weights(name, routing):
    model = SubsetEstimator(MODELS[name], clone(PROPORTIONAL_SAMPLER))
    assert np.isfinite(cross_val_score(model, X, y, cv=2, error_score="raise")).all()
    if routing:
        model.sampler.set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
    recorded_weights.clear()
    params = {"sample_weight": TABLE_WEIGHTS}
    assert np.isfinite(cross_val_score(model, X, y, cv=2, params=params, error_score="raise")).all()
    assert np.isfinite(make_search(model, {"sampler__size": [80]}).fit(X, y, **params).best_score_)
    assert_all_fits_are_weighted()


def test_pipeline_around_subset_estimator_fits_and_scores():
    model = add_scaler(SubsetEstimator(MODELS["one_vs_rest"], BALANCED_SAMPLER)).fit(X, y)
    assert model.score(X, y) == accuracy_score(y, model.predict(X))
    assert_all_fits_are_weighted()


def test_fit_does_not_modify_the_estimator_parameter():
    search = make_search(add_scaler(TREE), {"model": [TREE]}, scoring="accuracy")
    SubsetEstimator(search, BALANCED_SAMPLER).fit(X, y)
    assert search.scoring == "accuracy"
    assert not TREE.get_metadata_routing().consumes("fit", ["sample_weight"])
