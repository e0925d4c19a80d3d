"""The study's plan, folds, controls and workflow steps."""

import json
import sys
from importlib import import_module
from itertools import product

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import ROOT
from sklearn.datasets import load_wine
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

import densel
from densel.sampling.allocation import allocate_counts
from densel.study.folds import FoldKey, make_fold
from densel.study.protocol.catalog import CATALOG
from densel.study.protocol.controls import sample_control_indices
from densel.study.protocol.estimator_specs import EstimatorSpec
from densel.study.protocol.methods import STUDY_METHODS
from densel.study.protocol.plan import StudyPlan, find_reference_batches
from densel.study.steps import inventory
from densel.study.steps.dispatch import call_step
from densel.study.steps.prediction import evaluate_selections
from densel.study.steps.records import pack_indices, unpack_indices
from densel.study.steps.scoring import (
    add_accuracy_and_reduction,
    compute_scores,
    extract_full_correct_masks,
)
from densel.study.steps.selection import make_selection_record


def make_plan(protocol, **settings):
    """Return the plan of `protocol`, with `settings` overriding its config."""
    config = yaml.safe_load((ROOT / f"config/protocols/{protocol}.yaml").read_text())
    return StudyPlan(config | {"own": {}} | settings)


def list_selection_keys(plan, available=CATALOG):
    """Return each (dataset, repeat, fold, method) that `plan` runs."""
    datasets = [name for name in available if name in plan.catalog_datasets]
    return [
        (dataset, *split, method)
        for batch in plan.make_batches(datasets).values()
        for dataset, method in product(batch.datasets, batch.specs)
        for split in plan.list_splits(batch.datasets[0])
    ]


def test_paper_protocol_plans_each_selection_exactly_once():
    keys = list_selection_keys(make_plan("paper"))
    assert len(keys) == len(set(keys)) == 40 * 50 * len(STUDY_METHODS) + 2 * 10 * 2
    assert {method for name, *_, method in keys if name == "magic"} == {"Full", "F50"}


def test_protocols_share_batches_with_identical_settings():
    assert make_plan("default").make_batches(CATALOG) == make_plan("paper").make_batches(CATALOG)
    short_run_batches = make_plan("default", n_generations=5).make_batches(CATALOG)
    shared_names = short_run_batches.keys() & make_plan("default").make_batches(CATALOG).keys()
    assert {short_run_batches[name].family for name in shared_names} == {
        "full",
        "classical",
        "newer",
    }


def test_restricted_plan_adds_full_and_reference_method():
    restricted_plan = make_plan(
        "paper", datasets="iris", methods=["Random"], folds=["1"], repeats=2
    )
    assert list_selection_keys(restricted_plan) == [
        ("iris", 2, 1, method) for method in ("Full", "F65", "Random")
    ]
    *other_batches, random_batch = restricted_plan.make_batches(["iris"]).values()
    reference_batches = find_reference_batches(random_batch, other_batches)
    assert [list(batch.specs) for batch in reference_batches] == [["F65"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"datasets": ["irsi"]}, "invalid value 'irsi'.*iris"),
        ({"methods": "F66"}, "invalid value 'F66'"),
        ({"datasets": "iris", "folds": 7}, "folds 0-4"),
        ({"own": {"iris": {}}}, "another name"),
        ({"samplers": {"CNN": {"path": "densel:CNN"}}}, "already uses 'CNN'"),
        (
            {"classifiers": {"Custom": {"path": "sklearn.svm:SCV"}}},
            "Cannot import 'sklearn.svm:SCV'",
        ),
    ],
)
def test_invalid_config_raises_value_error(settings, message):
    with pytest.raises(ValueError, match=message):
        make_plan("default", **settings)


def test_folds_are_stratified_and_test_each_row_once():
    labels = np.repeat([0, 1, 2], [53, 21, 3])
    ids = np.arange(77.0)[:, None]
    folds = [make_fold(ids, labels, "name", 0, fold, 5) for fold in range(5)]
    test_ids = [np.setdiff1d(ids, fold.train) for fold in folds]
    np.testing.assert_array_equal(folds[0].train.ravel(), folds[0].train_rows)
    np.testing.assert_array_equal(test_ids[0], np.sort(folds[0].test_rows))
    np.testing.assert_array_equal(np.sort(np.concatenate(test_ids)), ids.ravel())
    counts = np.array([np.bincount(fold.test_labels, minlength=3) for fold in folds])
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(axis=1)) == 1
    assert set(make_fold(ids, labels, "name", 1, 0, 5).train.ravel()) != set(folds[0].train.ravel())


def test_scaling_does_not_leak_test_rows():
    labels = np.arange(50) % 2
    features = np.arange(50.0)[:, None]
    original = make_fold(features, labels, "name", 0, 0, 5)
    perturbed = make_fold(
        np.where(np.isin(features, original.train), features, 1e9), labels, "name", 0, 0, 5
    )
    np.testing.assert_array_equal(original.train_scaled, perturbed.train_scaled)
    assert (perturbed.test_scaled > 1e6).all()


def test_allocate_counts_is_exact_and_keeps_every_class():
    random_state = np.random.RandomState(0)
    for _ in range(300):
        sizes = random_state.geometric(0.05, size=random_state.randint(1, 8))
        total = random_state.randint(len(sizes), sizes.sum() + 1)
        counts = allocate_counts(sizes, total)
        assert counts.sum() == total
        assert ((counts >= 1) & (counts <= sizes)).all()


def test_scores_include_mcnemar_discordant_counts():
    common_fields = {"dataset": "d", "repeat": 0, "fold": 0, "classifier": "NB", "hdc": 1.0}
    sizes = {"n_train": 40, "n_selected": 10, "n_test": 10}
    correct_indices = {"Full": [0, 1, 2, 9], "CNN": [0, 8]}
    rows = [
        common_fields | sizes | {"method": method, "right": pack_indices(indices, 10)}
        for method, indices in correct_indices.items()
    ]
    predictions = pd.DataFrame(rows).assign(balanced_acc=0.5, control_acc=1, control_balanced_acc=1)
    cnn = compute_scores(predictions, extract_full_correct_masks(predictions)).iloc[1]
    assert cnn[["acc", "rr", "only_full_right", "only_subset_right"]].tolist() == [0.2, 0.75, 3, 1]
    assert unpack_indices(rows[0]["right"]).tolist() == correct_indices["Full"]


def test_missing_dataset_raises_only_with_require_all(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "fetch_all", lambda *_, **__: {"wine": "Put it there."})
    path = tmp_path / "inventory.json"
    with pytest.raises(FileNotFoundError, match=r"wine\. Put it there"):
        inventory.download_datasets(
            ["iris", "wine"], origins_only=False, require_all=True, inventory_path=path
        )
    assert not path.exists()
    inventory.download_datasets(
        ["iris", "wine"], origins_only=False, require_all=False, inventory_path=path
    )
    assert json.loads(path.read_text())["available"] == ["iris"]


def test_call_step_rejects_unknown_argument_or_function(tmp_path):
    path = tmp_path / "output.json"
    call_step("steps.records:write_json", {"path": path, "batch": "unused"}, content={"a": 1})
    assert json.loads(path.read_text()) == {"a": 1}
    with pytest.raises(ValueError, match="has no parameter 'indnet'"):
        call_step("steps.records:write_json", {}, path=path, content={}, indnet=2)
    with pytest.raises(ValueError, match=r"Cannot load the step 'steps\.records:wirte'"):
        call_step("steps.records:wirte", {})


@pytest.mark.parametrize(
    "module", ["download", "outputs.significance", "outputs.figures", "publishing.benchmark"]
)
def test_missing_optional_dependency_error_names_study_extra(module, monkeypatch):
    for name in ("scikit_posthocs", "tabulate", "tenacity"):
        monkeypatch.setitem(sys.modules, name, None)
    for name in [name for name in sys.modules if name.startswith("densel.study")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(densel, "study", densel.study)  # The import below rebinds it.
    with pytest.raises(ModuleNotFoundError, match=r"study extra.*pip install"):
        import_module(f"densel.study.{module}")


def test_custom_sampler_adds_batches_without_changing_others():
    custom_samplers = {"Custom": {"path": "densel:StratifiedSampler", "size_parameter": "size"}}
    before, after = (
        make_plan("default", samplers=samplers).make_batches(CATALOG)
        for samplers in ({}, custom_samplers)
    )
    assert before.items() < after.items()
    keys = list_selection_keys(
        make_plan("default", samplers=custom_samplers, methods=["Custom", "enn"], datasets="iris")
    )
    assert [method for *_, method in keys] == ["Full", "F65", "enn", "Custom"]


def test_custom_classifier_balanced_accuracy_on_subsets_with_missing_classes():
    features, labels = load_wine(return_X_y=True)
    split = make_fold(features, labels, "wine", 0, 0, 5)
    key = {"dataset": "wine", "repeat": 0, "fold": 0, "method": "Subset"}
    # Two classes with non-consecutive codes, a single class, and an empty subset.
    subsets = [
        np.flatnonzero(np.isin(split.train_labels, classes)) for classes in ([0, 2], [1], [])
    ]
    selections = [key | {"kept": pack_indices(rows, len(split.train))} for rows in subsets]
    classifier_specs = {"Custom": EstimatorSpec("sklearn.svm:SVC", {"C": 10}, scaled=True)}
    actual = [
        row["balanced_acc"] for row in evaluate_selections(split, selections, 100, classifier_specs)
    ]
    model = SVC(C=10).fit(split.train_scaled[subsets[0]], split.train_labels[subsets[0]])
    expected = balanced_accuracy_score(split.test_labels, model.predict(split.test_scaled))
    assert actual == pytest.approx([expected, 1 / 3, 0])


def test_scores_are_independent_of_method_name():
    split = make_fold(*load_wine(return_X_y=True), "wine", 0, 0, 5)
    key = {"dataset": "wine", "repeat": 0, "fold": 0, "kept": pack_indices(np.arange(40), 142)}
    first, second = (
        pd.DataFrame(evaluate_selections(split, [key | {"method": name}], 100)).drop(
            columns="method"
        )
        for name in ("One", "Another")
    )
    pd.testing.assert_frame_equal(first, second)


def test_control_scores_equal_those_of_identical_selection():
    fold_key = FoldKey("wine", 0, 0)
    split = make_fold(*load_wine(return_X_y=True), *fold_key, 5)
    subsets = {
        "First": np.arange(12),
        "Control": sample_control_indices(fold_key, split.train_labels, 12),
    }
    first, control = (
        pd.DataFrame(
            evaluate_selections(split, [make_selection_record(fold_key, name, rows, 142, 0)], 100)
        )
        for name, rows in subsets.items()
    )
    assert first["control_balanced_acc"].equals(control["balanced_acc"])
    assert first["control_acc"].equals(add_accuracy_and_reduction(control)["acc"])
    assert not first["balanced_acc"].equals(control["balanced_acc"])


@pytest.mark.parametrize(
    ("n_rows", "counts"),
    [(0, [0, 0, 0]), (2, [0, 1, 1]), (3, [1, 1, 1]), (50, [1, 35, 14]), (100, [2, 70, 28])],
)
def test_control_has_requested_size_and_class_proportions(n_rows, counts):
    labels = np.repeat([0, 2, 3], [2, 70, 28])
    rows = np.unique(sample_control_indices(FoldKey("name", 0, 0), labels, n_rows))
    assert np.bincount(labels[rows], minlength=4)[[0, 2, 3]].tolist() == counts
