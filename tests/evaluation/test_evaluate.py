"""Tests of `evaluate` and of the `Evaluation` that it returns."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from matplotlib.figure import Figure
from quick_evaluation import (
    LowestValueSampler,
    evaluate_quickly,
    get_summary_row,
    make_noisy_classification,
)
from scipy.spatial.distance import cdist
from sklearn import config_context, metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, RepeatedKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from statistical import (
    Measured,
    assert_above,
    assert_below,
    assert_between,
    assert_rate_at_most,
    get_seed,
    get_seeds,
)

from densel import CNN, ICF, RepresentativeSampler, StratifiedSampler, evaluate
from densel.evaluation.discrepancy import MaximumMeanDiscrepancy


class OversizedSampler(LowestValueSampler):
    """Selects three times the requested rows, so it outscores the random baseline."""

    def fit_resample(self, X, y):
        self.sample_indices_ = np.arange(round(3 * self.size * len(X)))


def test_scores_are_long_format_and_include_baselines():
    result = evaluate(*make_noisy_classification(300), sizes=[0.1, 60])
    scores = result.scores
    assert list(scores) == ["method", "size", "model", "metric", "fold", "score"]
    assert scores.groupby("method")["size"].agg(set).to_dict() == {
        "all": {1},
        "constant": {0},
        "random": {0.1, 60},
        "representative": {0.1, 60},
    }
    assert len(scores) == 6 * 2 * 4 * 5 and scores.score.notna().all()
    assert result.summary.rows.unique().tolist() == [240, 24, 60, 0]
    assert result.headline == {"booster": "accuracy", "linear": "accuracy"}
    means = scores.groupby(["method", "size", "model", "metric"], sort=False).score.mean()
    np.testing.assert_allclose(result.summary.score, means)
    pd.testing.assert_frame_equal(
        scores, evaluate(*make_noisy_classification(300), sizes=[0.1, 60]).scores
    )


@pytest.mark.parametrize(
    ("n_classes", "model", "scoring"),
    [
        (2, LogisticRegression(), {"roc_auc": "roc_auc", "log_loss": "neg_log_loss"}),
        (2, LinearSVC(), {"roc_auc": "roc_auc", "average_precision": "average_precision"}),
        (3, KNeighborsClassifier(), {"roc_auc": "roc_auc_ovr", "log_loss": "neg_log_loss"}),
        (3, LogisticRegression(), {m: m for m in ("accuracy", "balanced_accuracy", "f1_macro")}),
        (3, LogisticRegression(), {"average_precision": "average_precision"}),
        (0, LinearRegression(), {"r2": "r2", "rmse": "neg_root_mean_squared_error"}),
    ],
)
def test_full_baseline_matches_cross_validate(n_classes, model, scoring):
    X, y = make_noisy_classification(200, n_classes or 2)
    y = y if n_classes else X[:, 0] + y
    scores = evaluate_quickly(X, y, estimators=model, scoring=list(scoring), cv=KFold(3)).scores
    expected = cross_validate(model, X, y, scoring=scoring, cv=KFold(3))
    for name in scoring:
        actual = scores.score[(scores.method == "all") & (scores.metric == name)]
        np.testing.assert_allclose(actual, np.abs(expected[f"test_{name}"]))


def test_imbalanced_target_uses_auc_as_headline():
    X, _ = make_noisy_classification(2000)
    y = np.where(X[:, 0] > 1.96, "cancelled", "flown")
    result = evaluate_quickly(X, y, estimators=["linear", "NB"])
    assert result.headline == {"linear": "roc_auc", "NB": "balanced_accuracy"}
    assert get_summary_row(result, "constant", "accuracy").score == pytest.approx(
        np.mean(y == "flown")
    )
    assert get_summary_row(result, "constant").score == 0.5
    assert get_summary_row(evaluate_quickly(X, y, scoring="recall"), "constant").score == 0


def test_custom_scorer_receives_original_labels_and_rows():
    X, y = make_noisy_classification(200)
    X, y = pd.DataFrame(X, columns=list("abcd")), np.array(["no", "yes"])[y]
    scoring = {
        "negative rate": lambda model, X, y: np.mean(model.predict(X)[X.a > 1.5] == "no"),
        "f1": metrics.make_scorer(metrics.f1_score, pos_label="yes"),
    }
    result = evaluate_quickly(X, y, scoring=scoring)
    assert_above(get_summary_row(result, "all").score, Measured(0.983, 0.048), limit=0.5)
    assert_between(
        get_summary_row(result, "all", "f1").score, Measured(0.788, 0.008), low=0.7, high=0.95
    )
    with pytest.raises(ValueError, match="same X object"):
        evaluate_quickly(X, y, scoring=lambda model, X, y: model.predict(-X).size)


def test_pipeline_receives_raw_columns_and_bare_estimator_encoded_features():
    X, y = make_noisy_classification(200)
    X = pd.DataFrame({"category": np.array(["low", "high"])[y], "noise": X[:, 3]})
    encoder = make_column_transformer((OneHotEncoder(), ["category"]))
    models = [make_pipeline(encoder, LogisticRegression()), LogisticRegression()]
    with pytest.warns(
        UserWarning, match="LogisticRegression 2 failed on the unencoded table"
    ) as records:
        summary = evaluate_quickly(X, y, estimators=models, scoring="accuracy").summary
    assert len(records) == 1 and summary.score[summary.method == "all"].tolist() == [1, 1]


def test_verdict_and_equivalent_size_reflect_subset_quality():
    X, y = make_noisy_classification(3000, n_columns=30)
    # The seed is fixed: a verdict differs for 1 seed in 20, but rounding changes no row here.
    result = evaluate_quickly(
        X, y, samplers=[LowestValueSampler(), OversizedSampler()], sizes=[0.02], random_state=0
    )
    biased = get_summary_row(result, "LowestValueSampler")
    oversized = get_summary_row(result, "OversizedSampler")
    assert biased.verdict == "worse" and biased.vs_random_high < 0 and biased.worth < biased.rows
    assert oversized.verdict == "better"
    assert_below(oversized.rows / oversized.worth, Measured(0.321, 0.068))
    text = " ".join(str(result).split())
    assert "is worse than a random" in text and "144 rows beats a random" in text
    loss_row = get_summary_row(
        evaluate_quickly(X, y, samplers=OversizedSampler(), sizes=0.1, scoring="log_loss"),
        "OversizedSampler",
    )
    assert loss_row.verdict == "better" and loss_row.vs_random_high < 0
    assert loss_row.worth > loss_row.rows


@pytest.mark.parametrize("n_folds", [1, 2, 5])
def test_verdict_false_positive_rate_is_at_most_five_percent(n_folds):
    cv = list(KFold().split(range(1200)))[:n_folds]
    params = {"estimators": "LDA", "scoring": "accuracy", "sizes": 30, "cv": cv}
    results = [
        evaluate_quickly(*make_noisy_classification(1200, seed=n), random_state=n, **params)
        for n in get_seeds(40)
    ]
    verdicts = [get_summary_row(result, "StratifiedSampler").verdict for result in results]
    assert_rate_at_most([verdict != "unclear" for verdict in verdicts], 0.05)


def test_repeated_folds_do_not_narrow_confidence_interval():
    def compute_margin(repeat_count, seed):
        cv = RepeatedKFold(n_repeats=repeat_count, random_state=seed)
        summary = get_summary_row(
            evaluate_quickly(*make_noisy_classification(300), cv=cv, random_state=seed), "random"
        )
        return summary.vs_constant_high - summary.vs_constant

    baseline = np.mean([compute_margin(1, seed) for seed in range(8)])
    assert_above(
        [compute_margin(8, seed) / baseline for seed in get_seeds(4)], Measured(0.613, 0.069)
    )


def test_unsized_sampler_gets_random_baseline_of_equal_size():
    result = evaluate_quickly(
        *make_noisy_classification(300), samplers=CNN(), scoring=["accuracy", "rr", "hdc", "e"]
    )
    cnn = get_summary_row(result, "CNN")
    baseline = get_summary_row(result, "random")
    assert cnn.rows == baseline.rows and cnn["size"] == baseline["size"] != 0.1
    first_fold = result.scores.query("method == 'CNN' and fold == 0")
    accuracy, rr, hdc, e = first_fold.score
    assert get_summary_row(result, "CNN", "rr").score == pytest.approx(1 - cnn["size"], abs=0.005)
    assert_between(hdc, Measured(0.904, 0.0065), low=0.7, high=1)
    assert e == pytest.approx(np.cbrt(accuracy * rr * hdc))


def test_sampler_over_size_limit_is_skipped_unless_it_is_the_only_one(monkeypatch):
    monkeypatch.setattr(ICF, "_select", lambda self, *_: self._check_size_limit(10, 80))
    with pytest.warns(UserWarning, match="Skipping icf"):
        methods = evaluate_quickly(
            *make_noisy_classification(100), samplers=["icf", LowestValueSampler()]
        ).scores.method
    assert set(methods) == {"all", "LowestValueSampler", "random", "constant"}
    with pytest.raises(ValueError, match="at most 10 rows"):
        evaluate_quickly(*make_noisy_classification(100), samplers="icf")


def test_weights_reduce_log_loss_of_balanced_subset():
    X, _ = make_noisy_classification(3000)
    y = X[:, 0] + np.random.default_rng(1).normal(size=3000) > 2.3
    params = {"samplers": StratifiedSampler(balance=True), "scoring": "log_loss"}
    ratios = []
    for model in ("booster", "linear", make_pipeline(StandardScaler(), LogisticRegression())):
        unweighted, weighted = (
            get_summary_row(
                evaluate_quickly(X, y, estimators=model, weighted=flag, **params),
                "StratifiedSampler",
            ).score
            for flag in (False, True)
        )
        ratios.append(weighted / unweighted)
    assert_below([ratios], Measured([0.388, 0.354, 0.355], [0.032, 0.009, 0.009]), limit=0.7)


def test_singleton_class_and_per_class_sizes_give_finite_scores():
    X, y = make_noisy_classification(200)
    y[0] = 2
    result = evaluate(X, y, samplers=StratifiedSampler(), sizes=[{0: 10, 1: 0.5, 2: 1}])
    assert np.isfinite(result.scores.score).all()
    assert get_summary_row(result, "random").rows == pytest.approx(10 + 0.4 * np.sum(y == 1), abs=2)


def test_two_row_class_rarely_gives_significant_verdict():
    results = [
        evaluate_quickly(make_noisy_classification(120)[0], np.arange(120) < 2, random_state=n)
        for n in get_seeds(10)
    ]
    assert get_summary_row(results[0], "constant", "balanced_accuracy").score == 0.5
    verdicts = [get_summary_row(result, "StratifiedSampler").verdict for result in results]
    assert_rate_at_most([verdict != "unclear" for verdict in verdicts], 0.05)


def test_extreme_values_give_finite_scores():
    X = make_noisy_classification(300)[0]
    X[0, 1] = 1e300
    result = evaluate_quickly(X, 1e9 + X[:, 0], estimators=["booster", "linear"])
    assert get_summary_row(result, "all").score > 0.9 and np.isfinite(result.scores.score).all()


def test_missing_target_is_scored_by_mmd():
    result = evaluate(make_noisy_classification(500)[0], None, samplers=LowestValueSampler())
    assert result.headline == {"none": "mmd"} and get_summary_row(result, "all").score == 0
    assert get_summary_row(result, "LowestValueSampler").verdict == "worse"


def test_mmd_approximates_exact_gaussian_kernel_value():
    X = make_noisy_classification(400)[0]
    indices = np.argsort(X[:, 0])[:100]
    discrepancy = MaximumMeanDiscrepancy(X, get_seed())
    weights = np.isin(np.arange(400), indices) / 100 - 1 / 400
    kernel = np.exp(-cdist(X, X, "sqeuclidean") / (2 * discrepancy.bandwidth**2))
    assert_between(
        discrepancy.compute_distance(indices) / np.sqrt(weights @ kernel @ weights),
        Measured(0.992, 0.021),
        low=0.85,
        high=1.15,
    )


def test_plot_has_one_point_per_size_and_does_not_parse_math_in_names():
    name = r"_$\nonsense$"
    result = evaluate_quickly(
        *make_noisy_classification(300), samplers={name: LowestValueSampler()}, sizes=[0.2, 0.1]
    )
    ax = Figure().add_subplot()
    result.plot(ax=ax).draw_without_rendering()
    assert ax.containers[0].lines[0].get_xdata().tolist() == [24, 48]
    assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["random", name]


def test_booster_outperforms_default_lightgbm_on_large_table():
    rng = np.random.default_rng(0)
    X = rng.integers(24, size=(40_000, 2)) + rng.random((40_000, 2)) / 100
    y = rng.normal(size=(24, 24))[tuple(X.astype(int).T)] + rng.normal(0, 0.3, 40_000)
    cv = [(np.arange(35_000), np.arange(35_000, 40_000))]
    default_lightgbm = LGBMRegressor(verbose=-1, n_jobs=1)
    summary = evaluate_quickly(
        X, y, estimators=["booster", default_lightgbm], scoring="r2", cv=cv
    ).summary
    score, default_score = summary.score[summary.method == "all"]
    assert score > default_score + 0.1  # Over 3 seeds: 0.149, with a standard deviation of 0.001.


def test_payback_is_finite_only_if_subset_beats_random(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("time.perf_counter", lambda: clock.now)

    class LinearTimeClassifier(LogisticRegression):
        def fit(self, X, y):
            clock.now += len(X)
            return super().fit(X, y)

    class InformedSampler(LowestValueSampler):
        def fit_resample(self, X, y):
            clock.now += 5000
            informative = np.argsort(-np.abs(X[:, 0] - X[:, 1]) + np.square(X[:, 2:]).sum(axis=1))
            self.sample_indices_ = informative[: round(self.size * len(X))]

    X, y = make_noisy_classification(3000, n_columns=12)
    # The seed is fixed: a verdict differs for 1 seed in 20, but rounding changes no row here.
    samplers = [InformedSampler(), StratifiedSampler()]
    result = evaluate_quickly(
        X, y, samplers=samplers, sizes=0.02, estimators=LinearTimeClassifier(), random_state=0
    )
    informed = get_summary_row(result, "InformedSampler")
    stratified = get_summary_row(result, "StratifiedSampler")
    assert informed.select_seconds == 5000 and informed.fit_seconds == informed.rows
    assert informed.payback_fits == pytest.approx(5000 / (informed.worth - informed.rows), abs=2)
    text = " ".join(str(result).split())
    assert stratified.payback_fits == np.inf and "a random subset is the better buy" in text
    assert "pays back after about" in text


def test_report_omits_win_over_random_if_constant_is_not_beaten():
    X, _ = make_noisy_classification(3000, n_columns=60)
    y = np.arange(3000) % 3 == 0
    result = evaluate_quickly(X, y, samplers=OversizedSampler(), sizes=0.03, scoring="log_loss")
    assert get_summary_row(result, "OversizedSampler").verdict == "better" and "beats" not in str(
        result
    )


def test_weighted_sampler_weights_are_used_without_weighted_argument():
    X, _ = make_noisy_classification(4000)
    y = X[:, 0] + np.random.default_rng(1).normal(size=4000) > 2.3
    params = {"estimators": make_pipeline(StandardScaler(), LogisticRegression())}
    params |= {"cv": list(KFold().split(X))[:1], "random_state": get_seed()}
    by_name = evaluate(X, y, weighted=True, scoring="log_loss", **params)
    sampler = {"representative": RepresentativeSampler(weighted=True)}
    by_instance = evaluate(X, y, samplers=sampler, scoring="log_loss", **params)
    assert (
        get_summary_row(by_name, "representative").score
        == get_summary_row(by_instance, "representative").score
    )
    assert_below(
        get_summary_row(by_instance, "representative").vs_all, Measured(-0.0002, 0.0004), limit=0.01
    )


def test_scores_do_not_depend_on_transform_output_config():
    X, y = make_noisy_classification(200)
    params = {"estimators": ["linear", "booster", "LDA"], "scoring": ["accuracy", "mmd"], "cv": 2}
    with config_context(transform_output="pandas"):
        scores = evaluate(X, y, **params).scores
    pd.testing.assert_frame_equal(scores, evaluate(X, y, **params).scores)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_documents_are_passed_to_text_pipeline(container):
    y = np.arange(300) % 2
    documents = container(
        [f"note{row} is {['dull', 'fine'][label]}" for row, label in enumerate(y)]
    )
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    summary = evaluate(documents, y, estimators=[model, "linear"], scoring="accuracy", cv=2).summary
    assert (summary.score[summary.method.isin(["all", "representative"])] > 0.95).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sizes": [101]}, "the table has 100"),
        ({"sizes": [1.5]}, "must be a fraction"),
        ({"sizes": []}, "sizes is empty"),
        ({"samplers": "best"}, "must have a fit_resample method"),
        ({"samplers": {"all": LowestValueSampler()}}, "reserved for a baseline"),
        ({"samplers": "cnn", "task": "regression"}, "cnn requires a classification target"),
        ({"estimators": "forest"}, "not a valid model for classification"),
        ({"scoring": "speed"}, "not a valid metric for classification"),
        ({"groups": [1, 2]}, "one group for each of the 100"),
        ({"groups": [1] * 100}, "same group"),
        ({"groups": [None] + [1] * 99}, "group is missing in row 0"),
        ({"times": ["soon"] * 100}, "'soon' in row 0 of times is neither"),
        ({"times": [1] * 100}, "same time"),
        ({"times": range(100), "groups": [0, 1] * 50}, "No rows are left to train on"),
        ({"cv": 1}, "at least 2 folds"),
    ],
)
def test_invalid_argument_raises_value_error(params, message):
    with pytest.raises(ValueError, match=message):
        evaluate_quickly(*make_noisy_classification(100), **params)
