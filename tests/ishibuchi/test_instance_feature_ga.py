"""InstanceFeatureGA: its fitness, genetic operators and estimator interface."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from naive import ishibuchi as naive
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from statistical import Measured, assert_below, assert_close, get_seed, get_seeds

from densel import InstanceFeatureGA
from densel.ishibuchi import ga
from densel.ishibuchi.fitness import compute_fitness, make_fitness_state
from densel.ishibuchi.survival import GenomeSection, breed_children, make_population
from densel.jit.bits import make_rng_state, pack_bits, unpack_bits

pytestmark = pytest.mark.filterwarnings("ignore:.*kept no row")
both_measures = pytest.mark.parametrize("measure", ["A", "B"])


def fit_ga(X, y, **parameters):
    defaults = {"random_state": get_seed(), "n_generations": 60}
    return InstanceFeatureGA(**defaults | parameters).fit(X, y)


def make_row_mask(model, n_rows):
    return np.isin(np.arange(n_rows), model.sample_indices_)


@parametrize_with_checks([InstanceFeatureGA(), InstanceFeatureGA(measure="B")])
def test_estimator_checks(estimator, check):
    check(estimator)


@both_measures
@pytest.mark.parametrize(
    ("n_rows", "n_features"), [(2, 1), (32, 2), (33, 3), (64, 64), (150, 70), (201, 5)]
)
def test_fitness_matches_reference_implementation(measure, n_rows, n_features):
    """Covers tied distances, multi-column features, and a test order that changes between calls."""
    rng = np.random.default_rng(n_rows)
    widths = rng.integers(1, 3, size=n_features)
    weights = (2.5, 0.75, 1.25)
    X, y = rng.integers(4, size=(n_rows, widths.sum())) / 3, rng.integers(3, size=n_rows)
    state = make_fitness_state(X, y, widths, measure == "A", weights)
    for density in np.linspace(0, 1, 30) ** 3:
        features, rows = rng.random(n_features) < 0.6, rng.random(n_rows) < density
        genome = np.hstack([pack_bits(features[None]), pack_bits(rows[None])])
        expected = naive.compute_fitness(X, y, features, rows, measure, weights, widths)
        assert compute_fitness(state, genome, 0, -np.inf) == expected
        assert compute_fitness(state, genome, 0, expected) == expected
        assert compute_fitness(state, genome, 0, expected + 20) in (expected, -np.inf)


@both_measures
@pytest.mark.parametrize("name", ["wine", "breast"])
def test_fitted_attributes_match_fitness_of_selection(load_dataset, name, measure):
    X, y = load_dataset(name).features, load_dataset(name).labels
    model = fit_ga(X, y, measure=measure)
    scaled = MinMaxScaler().fit_transform(X)
    rows = make_row_mask(model, len(y))
    assert model.fitness_ == naive.compute_fitness(scaled, y, model.support_, rows, measure)
    assert model.n_correct_ == naive.count_correct(scaled, y, model.support_, rows, measure)
    assert (model.predict(X) == y).sum() == naive.count_correct(
        scaled, y, model.support_, rows, "A"
    )
    assert model.history_[-1].tolist() == (model.fitness_, model.support_.sum(), rows.sum())
    assert len(model.history_) == 61 and (np.diff(model.history_["fitness"]) >= 0).all()


def test_predictions_match_sklearn_1nn_on_reduced_table(load_dataset):
    X, y = load_dataset("wine").features, load_dataset("wine").labels
    model = fit_ga(X[::2], y[::2])
    scaler = MinMaxScaler().fit(X[::2])
    indices, support = model.sample_indices_, model.get_support()
    reference = KNeighborsClassifier(1).fit(
        scaler.transform(X[::2])[indices][:, support], y[::2][indices]
    )
    assert (
        model.predict(X[1::2]) == reference.predict(scaler.transform(X[1::2])[:, support])
    ).all()


@both_measures
def test_search_finds_global_optimum_of_small_table(measure):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(8, 3)), np.arange(8) % 2
    genomes = np.array(list(itertools.product([False, True], repeat=11)))
    best = max(naive.compute_fitness(X, y, genome[:3], genome[3:], measure) for genome in genomes)
    options = {"n_generations": 500, "feature_mutation": 0.3, "add_mutation": 0.2}
    # With measure B, 4 runs in 20 end at a local optimum.
    models = (
        fit_ga(X, y, measure=measure, scale=False, random_state=seed, **options)
        for seed in get_seeds(12)
    )
    assert max(model.fitness_ for model in models) == best


def test_fitness_history_matches_reference_implementation(load_dataset):
    X, y = load_dataset("iris").features[::3], load_dataset("iris").labels[::3]
    expected_histories = [
        naive.run_ga(X, y, "B", 10, 20, np.random.default_rng(seed)) for seed in get_seeds(30)
    ]
    options = {"measure": "B", "scale": False, "population_size": 10, "n_generations": 20}
    actual_histories = [
        fit_ga(X, y, random_state=seed, **options).history_["fitness"] for seed in get_seeds(300)
    ]
    standard_error = np.std(actual_histories, axis=0, ddof=1) * np.sqrt(
        1 / len(expected_histories) + 1 / len(actual_histories)
    )
    assert_close(
        np.mean(actual_histories, axis=0),
        np.mean(expected_histories, axis=0),
        standard_error,
        df=len(actual_histories) - 1,
    )


def make_children(parents, sections, crossover):
    """Return the unpacked children of `parents`, a boolean array with 192 bits per genome."""
    population = make_population(pack_bits(parents))
    population.genomes[population.parent_slots] = pack_bits(parents)
    breed_children(
        population, sections, crossover, make_rng_state(np.random.RandomState(get_seed()))
    )
    return unpack_bits(population.genomes[population.child_slots], 192)


@pytest.mark.parametrize(("drop_rate", "add_rate"), [(0.1, 0.01), (0.0, 1.0), (1.0, 0.0)])
def test_bit_flip_frequencies_match_mutation_rates(drop_rate, add_rate):
    parent = (np.arange(192) % 2 == 0) & (np.arange(192) < 164)
    sections = (GenomeSection(0, 64, 0.02, 0.02), GenomeSection(1, 100, drop_rate, add_rate))
    flipped = make_children(np.tile(parent, (10_001, 1)), sections, 1.0) != parent
    blocks = flipped[:, :64], flipped[:, 64:164:2], flipped[:, 65:164:2]
    rates = np.array([0.02, drop_rate, add_rate])
    standard_errors = np.sqrt(rates * (1 - rates) / [block.size for block in blocks])
    assert_close([block.mean() for block in blocks], rates, standard_errors)
    assert not flipped[:, 164:].any()


@pytest.mark.interpreted
def test_uniform_crossover_produces_complementary_children():
    parents = np.repeat([[True], [False]], 192, axis=1)
    sections = (GenomeSection(0, 64, 0.0, 0.0), GenomeSection(1, 128, 0.0, 0.0))
    child_a, child_b = make_children(parents, sections, 1.0)
    assert (child_a ^ child_b).all()
    assert_close(np.diff(child_a).mean(), 0.5, 0.5 / np.sqrt(len(child_a) - 1))
    assert sorted(make_children(parents, sections, 0.0).sum(axis=1)) == [0, 192]


def test_result_depends_on_seed_but_not_on_scale_or_batch_size(load_dataset, monkeypatch):
    X, y = load_dataset("wine").features, load_dataset("wine").labels
    first = fit_ga(X, y, population_size=7)
    assert (
        fit_ga(X, y, population_size=7, random_state=get_seed(1)).history_ != first.history_
    ).any()
    monkeypatch.setattr(ga, "_MAX_OPERATIONS_PER_CALL", 10**6)
    repeated = fit_ga(X / 1024, y, population_size=7)
    assert repeated.history_.tolist() == first.history_.tolist()
    assert repeated.sample_indices_.tolist() == first.sample_indices_.tolist()


def test_feature_or_instance_selection_can_be_disabled(load_dataset):
    X, y = load_dataset("wine").features, load_dataset("wine").labels
    all_features = fit_ga(X, y, select_features=False)
    all_rows = fit_ga(X, y, select_instances=False)
    assert all_features.support_.all()
    assert_below(len(all_features.sample_indices_), Measured(14.3, 2.2), limit=30)
    assert len(all_rows.sample_indices_) == len(y) and not all_rows.support_.all()


@pytest.mark.interpreted
def test_selection_is_never_empty_and_warns_of_missing_classes():
    with pytest.warns(UserWarning, match="kept no row of class '[ab]'"):
        model = fit_ga([[0], [1], [2], [3]], list("aabb"), accuracy_weight=0)
    assert (len(model.sample_indices_), model.support_.tolist()) == (1, [True])


def test_fit_reduce_preserves_index_and_column_names_of_mixed_dataframe():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"case {row}" for row in range(60)],
            "noise": np.where(rng.random(60) < 0.2, np.nan, rng.random(60)),
            "colour": ["red", "green", "blue"] * 20,
        },
        index=[f"r{row}" for row in range(60)],
    )
    y = X["colour"].map({"red": "stop", "green": "go", "blue": "go"})
    model = InstanceFeatureGA(random_state=0)
    with pytest.warns(UserWarning, match="like an id"):
        X_small, y_small = model.fit_reduce(X, y)
    pd.testing.assert_frame_equal(X_small, X.iloc[model.sample_indices_][["colour"]])
    pd.testing.assert_series_equal(y_small, y.iloc[model.sample_indices_])
    assert model.feature_names_in_[model.get_support()].tolist() == ["colour"]
    assert model.score(X, y) == 1


@pytest.mark.parametrize(
    "container",
    [np.float32, list, lambda values: pa.table(pd.DataFrame(values, columns=["a", "b"]))],
    ids=["float32", "list", "arrow"],
)
def test_fit_reduce_preserves_container_type(container):
    X = container([[5, 0], [5, 1], [5, 8], [5, 9]])
    X_small, _ = InstanceFeatureGA(random_state=0).fit_reduce(X, [0, 0, 1, 1])
    assert type(X_small) is type(X) and np.shape(X_small) == (2, 1)


@pytest.mark.parametrize(
    "parameters",
    [
        {"measure": "C"},
        {"population_size": 1},
        {"n_generations": -1},
        {"drop_mutation": 1.5},
        {"feature_weight": -1},
        {"accuracy_weight": np.nan},
    ],
    ids=str,
)
def test_invalid_parameter_is_named_in_value_error(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        fit_ga([[0], [1], [2]], [0, 0, 1], **parameters)


def test_too_many_rows_raise_value_error():
    with pytest.raises(ValueError, match=r"at most 20,000 rows.*RepresentativeSampler"):
        fit_ga(np.zeros((100_000, 1)), np.arange(100_000) % 2)
