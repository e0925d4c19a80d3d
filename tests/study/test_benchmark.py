"""Benchmarking custom samplers and selection tables against the published methods."""

import numpy as np
import pandas as pd
import pytest
from imblearn.under_sampling import RandomUnderSampler
from matplotlib.text import Text

from densel import ENN, LDIS, StratifiedSampler
from densel.study import benchmark, export_folds, published_fold, published_results
from densel.study.protocol.methods import STUDY_METHODS

DATASET_NAMES = ["iris", "haberman"]


@pytest.fixture(scope="module")
def published(load_dataset):
    for name in DATASET_NAMES:
        load_dataset(name)
    return published_results()


def test_benchmark_reproduces_published_sampler_result(published):
    result = benchmark(ENN(scale=False), datasets=DATASET_NAMES, repeats=[1], folds=[0, 3])
    summary = result.summary.set_index("method")
    assert list(summary.index) == [*STUDY_METHODS, "ENN (yours)"]
    assert (summary["folds"] == 2).all()
    assert list(summary.loc["ENN (yours)", ["rr", "hdc"]]) == pytest.approx(
        list(summary.loc["ENN", ["rr", "hdc"]])
    )
    gain = result.tests.set_index(["measure", "against"]).loc[("acc", "F50"), "difference"]
    assert gain == pytest.approx(summary["acc"]["ENN (yours)"] - summary["acc"]["F50"])
    leaderboard = result.leaderboard.set_index("method")[["acc", "control"]]
    assert list(leaderboard.loc["ENN (yours)"]) == pytest.approx(
        list(leaderboard.loc["ENN"]), abs=0.003
    )
    assert any("ENN (yours)" in text.get_text() for text in result.plot().findobj(Text))


def test_benchmark_seeds_a_clone_and_sets_size_from_f65(published):
    sampler = RandomUnderSampler()
    first, second = (benchmark(sampler, datasets="haberman", folds=0) for _ in range(2))
    assert first.selections["kept"].equals(second.selections["kept"])
    assert sampler.random_state is None
    assert not hasattr(sampler, "sample_indices_")
    sized_result = benchmark(StratifiedSampler(), datasets="iris", folds=0, size_parameter="size")
    assert (
        sized_result.summary.set_index("method")["rr"][["F65", "StratifiedSampler"]].nunique() == 1
    )


class FixedSampler:
    """A sampler that selects `rows`, and overwrites its input arrays."""

    def __init__(self, rows):
        self.rows = rows

    def fit_resample(self, X, y):
        X[:] = y[:] = 0
        if self.rows is not None:
            self.sample_indices_ = self.rows


class FixedSamplerWithSize(FixedSampler):
    """The same, with a `size` parameter that it ignores."""

    size = None


def test_sampler_that_mutates_its_input_does_not_affect_scores(published):
    result = benchmark(FixedSampler(range(120)), datasets="iris", folds=0)
    accuracy = result.scores.query("classifier == 'LDA'").set_index("method")["acc"]
    assert accuracy["FixedSampler"] == accuracy["Full"]


@pytest.mark.parametrize(
    ("sampler", "params", "message"),
    [
        (FixedSampler(None), {}, "must set FixedSampler.sample_indices_(.|\n)*iris"),
        (FixedSampler([1, 1]), {}, "distinct indices from 0 to 119"),
        (FixedSampler([-1]), {}, "distinct indices"),
        (FixedSampler([True] * 120), {}, "row indices; got bool"),
        (FixedSampler([1]), {"size_parameter": "size"}, "no parameter 'size'"),
        (
            FixedSamplerWithSize(range(120)),
            {"size_parameter": "size"},
            r"size was set to \d+ rows, but the sampler selected 120",
        ),
        ([ENN(), ENN()], {}, "Two samplers"),
        ([ENN()], {"name": "Custom"}, "single sampler"),
        ([], {}, "at least one sampler"),
        ({"A": ENN()}, {"scaled": {"B": True}}, "scaled has the key 'B'"),
        (FixedSampler, {}, "an object with fit_resample"),
        (FixedSampler([1]), {"name": "F65"}, "published method"),
        (FixedSampler([1]), {"repeats": 10}, "invalid value '10'"),
        (FixedSampler([1]), {"folds": []}, "at least one"),
    ],
)
def test_invalid_sampler_or_parameter_raises_descriptive_error(published, sampler, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        benchmark(sampler, datasets="iris", **params)


def test_multiple_samplers_use_separate_parameters_and_are_compared_pairwise(published):
    samplers = {
        "Stratified": StratifiedSampler(),
        "Raw": LDIS(scale=False),
        "Scaled": LDIS(scale=False),
    }
    params = {"size_parameter": {"Stratified": "size"}, "scaled": {"Scaled": True}}
    result = benchmark(samplers, datasets=DATASET_NAMES, folds=0, **params)
    bitmasks = result.selections.set_index(["method", "dataset"])["kept"]
    expected = benchmark([LDIS()], datasets=DATASET_NAMES, folds=0).selections.set_index("dataset")[
        "kept"
    ]
    assert bitmasks["Scaled"].equals(expected)
    assert not bitmasks["Raw"].equals(expected)
    leaderboard = result.leaderboard.set_index("method")
    summary = result.summary.set_index("method")
    assert leaderboard["rr"]["Stratified"] == summary["rr"]["F65"]
    assert leaderboard["gain"]["Raw"] == pytest.approx(
        summary["acc"]["Raw"] - leaderboard["control"]["Raw"]
    )
    differences = result.tests.query("measure == 'acc'").set_index(["method", "against"])[
        "difference"
    ]
    assert differences["Raw", "Stratified"] == pytest.approx(
        summary["acc"]["Raw"] - summary["acc"]["Stratified"]
    )


def test_plot_shows_control_of_custom_sampler(published):
    result = benchmark(FixedSampler(range(30)), datasets="haberman", folds=0)
    row = result.leaderboard.set_index("method").loc["FixedSampler"]
    line_y_values = [list(line.get_ydata()) for line in result.plot().axes[0].lines]
    assert row["control"] != row["acc"]
    assert pytest.approx([row["control"], row["acc"]]) in line_y_values


def test_large_dataset_uses_reference_row_count_and_omits_other_methods(published, load_dataset):
    load_dataset("magic")
    with pytest.warns(UserWarning, match="selected fewer rows"):
        sampler = FixedSamplerWithSize(range(10))
        result = benchmark(sampler, datasets=["magic", "iris"], folds=4, size_parameter="size")
    assert result.summary["method"].tolist() == ["Full", "F50", "FixedSamplerWithSize"]
    assert (result.summary["datasets"] == 2).all()
    size = len(published.kept("magic", 0, 9, "F50"))
    with pytest.raises(ValueError, match=f"set to {size} rows, but the sampler selected 9000"):
        benchmark(
            FixedSamplerWithSize(range(9000)), datasets="magic", folds=9, size_parameter="size"
        )


def test_selection_from_exported_folds_scores_same_as_python_sampler(published, tmp_path):
    manifest = export_folds(tmp_path, datasets=DATASET_NAMES, repeats=2, folds=[0, 3])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "folds.csv"), manifest)
    selected_rows = []
    for entry in manifest.itertuples():
        fold_key = (entry.dataset, entry.repeat, entry.fold)
        train, test = (pd.read_csv(tmp_path / path) for path in (entry.train, entry.test))
        assert entry.size == len(published.kept(*fold_key, "F65"))
        np.testing.assert_array_equal(test.iloc[:, 1:-1], published_fold(*fold_key).test)
        indices = LDIS().fit(train.iloc[:, 1:-1], train["class"]).sample_indices_
        selected_rows += [(*fold_key, row, 1.5) for row in train["row"][indices]]
    table = pd.DataFrame(selected_rows, columns=["dataset", "repeat", "fold", "row", "seconds"])
    table.to_csv(tmp_path / "Java.csv", index=False)
    result = benchmark(
        [tmp_path / "Java.csv", LDIS()], datasets=DATASET_NAMES, repeats=2, folds=[0, 3]
    )
    leaderboard = result.leaderboard.set_index("method")
    assert (
        leaderboard.loc["Java"]
        .drop("seconds")
        .equals(leaderboard.loc["LDIS (yours)"].drop("seconds"))
    )
    assert leaderboard["seconds"]["Java"] == 1.5


def test_invalid_selection_table_raises_value_error(published):
    fold = published_fold("iris")
    valid_table = pd.DataFrame(
        {"dataset": "iris", "repeat": 0, "fold": 0, "row": fold.train_rows[:9]}
    )
    for table, message in (
        (valid_table.drop(columns="repeat"), "no column 'repeat'"),
        (valid_table.assign(fold=1), "no row for.*fold=0"),
        (valid_table.assign(row="x"), "'row' must be numeric"),
        (
            valid_table.assign(row=fold.test_rows[:9]),
            f"row {fold.test_rows[0]} is not a training row",
        ),
        (pd.concat([valid_table, valid_table]), f"row {fold.train_rows[0]} of .* twice"),
    ):
        with pytest.raises(ValueError, match=message):
            benchmark(table, name="Custom", datasets="iris", folds=0)
