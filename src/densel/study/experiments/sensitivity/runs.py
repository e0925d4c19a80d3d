"""Run the sensitivity experiments on folds of the published repeat 0.

A variant uses its method's seeds, so with the study's settings it reproduces the published result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from densel.study.experiments.sensitivity import WRAPPER_SVM
from densel.study.folds import Fold, FoldKey
from densel.study.protocol.estimator_specs import EstimatorSpec
from densel.study.protocol.reported_values import find_matching_grid_points, read_paper_values
from densel.study.results import Results
from densel.study.steps.prediction import (
    PAPER_CLASSIFIERS,
    ClassifierSpecs,
    evaluate_selections,
    summarize_selections,
)
from densel.study.steps.provenance import build_provenance
from densel.study.steps.records import (
    Record,
    read_records,
    write_json,
    write_parquet,
    write_records,
)
from densel.study.steps.scoring import add_accuracy_and_reduction
from densel.study.steps.selection import ContextProvider, make_selection_record, run_method

MUTATION_RATES = (None, 0.001, 0.01, 0.1)
GENERATION_COUNTS = (10, 100, 500)
"""The shorter runs of the mutation experiment, in addition to the study's `n_generations`."""
SIZE_FRACTIONS = (0.025, 0.05, 0.1, 0.2, 0.4)
# Method -> the `variant` that follows its original publication.
_ORIGINAL_VARIANTS = {"DROP3": "wilson", "ICF": "brighton"}


@dataclass(frozen=True)
class _ExperimentCase:
    """One method on one fold, whose parameters an experiment varies."""

    fold_key: FoldKey
    split: Fold
    method: str
    spec: EstimatorSpec
    context: dict[str, Any]
    published: Results
    paper_directory: Path

    def run_variant(self, **parameters: Any) -> Record:
        """Run the method with `parameters` overridden, and return the selection record."""
        spec = self.spec.replace_parameters(**parameters)
        return run_method(self.fold_key, self.split, self.method, spec, self.context)

    def get_published_selection(self, method: str) -> Record:
        """Return the published selection record of `method` on this fold."""
        indices = self.published.kept(*self.fold_key, method)
        n_train = len(self.split.train)
        return make_selection_record(self.fold_key, method, indices, n_train, seconds=0.0)

    def evaluate_selections(
        self, selections: list[Record], classifier_specs: ClassifierSpecs = PAPER_CLASSIFIERS
    ) -> list[Record]:
        """Return the prediction records of `selections`, without controls."""
        tune_rows = self.context["tune_rows"]
        return evaluate_selections(
            self.split, selections, tune_rows, classifier_specs, include_controls=False
        )


def run_experiment(
    experiment: str,
    method: str,
    spec: EstimatorSpec,
    datasets: Sequence[str],
    fold: str,
    settings: dict[str, int],
    published_directory: Path,
    paper_directory: Path,
    records_path: str,
) -> None:
    """Run the variants of `method` on one fold of each dataset, and write `records_path`."""
    published = Results(published_directory)
    provider = ContextProvider(settings, published.tuning, published.selections)
    records: list[Record] = []
    for dataset in datasets:
        fold_key = FoldKey(dataset, repeat=0, fold=int(fold))
        split = fold_key.load_fold()
        context = provider.get_context(fold_key, split)
        case = _ExperimentCase(fold_key, split, method, spec, context, published, paper_directory)
        records += _EXPERIMENT_FUNCTIONS[experiment](case)
        print(f"{dataset}: done", flush=True)
    write_records(records, records_path)


def collect_experiment(
    records_paths: Sequence[str], settings: dict[str, int], results_path: str, metadata_path: str
) -> None:
    """Merge `run_experiment`'s files into `results_path`; write provenance to `metadata_path`."""
    records, jobs = read_records(records_paths)
    if records.empty:
        raise FileNotFoundError(f"Cannot write {results_path}: none of its datasets is available.")
    write_parquet(add_accuracy_and_reduction(records), results_path)
    write_json({"settings": settings, **build_provenance({"all": jobs})}, metadata_path)


def _run_classical_variants(case: _ExperimentCase) -> Iterator[Record]:
    """Vary the selection rule (the authors' or the original one) and the feature scaling."""
    rules: dict[str, dict[str, str]] = {"both": {}}
    if case.method in _ORIGINAL_VARIANTS:
        rules = {"authors'": {}, "published": {"variant": _ORIGINAL_VARIANTS[case.method]}}
    selections = []
    for rule, scaling in product(rules, ("unscaled", "scaled")):
        selection = case.run_variant(scale=scaling == "scaled", **rules[rule])
        selections.append(selection | {"rule": rule, "features": scaling})
    yield from case.evaluate_selections(selections)


def _run_mutation_variants(case: _ExperimentCase) -> Iterator[Record]:
    """Vary the mutation rate and the number of generations. No classifier is trained."""
    max_generations = case.context["n_generations"]
    shorter_counts = [count for count in GENERATION_COUNTS if count < max_generations]
    selections = []
    for rate, n_generations in product(MUTATION_RATES, [*shorter_counts, max_generations]):
        selection = case.run_variant(mutation_rate=rate, n_generations=n_generations)
        selections.append(selection | {"rate": str(rate or "1/n"), "generations": n_generations})
    for summary, _ in summarize_selections(case.split, selections):
        yield summary


def _run_wsvm_variants(case: _ExperimentCase) -> Iterator[Record]:
    """Vary C and gamma (the paper's or the study's), and also score with the wrapper's SVM."""
    dataset = case.fold_key.dataset
    exponents = read_paper_values("reported", case.paper_directory)["table4"][dataset]
    point = find_matching_grid_points(case.published.tuning, dataset, exponents).iloc[0]
    paper_parameters = {"C": 2.0 ** point["log2_c"], "gamma": 2.0 ** point["log2_gamma"]}
    paper_selections = [case.run_variant(**paper_parameters)]
    study_parameters = {name: case.context[name] for name in ("C", "gamma")}
    study_selections = [case.get_published_selection(method) for method in ("WSVM", "Random")]
    for label, parameters, selections in (
        ("paper's", paper_parameters, paper_selections),
        ("ours", study_parameters, study_selections),
    ):
        specs = {**PAPER_CLASSIFIERS, WRAPPER_SVM: EstimatorSpec("sklearn.svm:SVC", parameters)}
        for record in case.evaluate_selections(selections, specs):
            yield record | {"cell": label}


def _run_size_variants(case: _ExperimentCase) -> Iterator[Record]:
    """Vary the fraction of training rows to select and, for Representative, class balancing."""
    (size_parameter,) = case.spec.context_keys
    n_classes = len(set(case.split.train_labels))
    variants: dict[str, dict[str, bool]] = {case.method: {}}
    if case.method == "Representative":
        variants["Representative, balanced"] = {"balance": True}
    selections = []
    for (variant, parameters), fraction in product(variants.items(), SIZE_FRACTIONS):
        size = max(round(fraction * len(case.split.train)), n_classes)
        selection = case.run_variant(**{size_parameter: size}, **parameters)
        selections.append(selection | {"variant": variant, "share": fraction})
    yield from case.evaluate_selections(selections)


_EXPERIMENT_FUNCTIONS = {
    "classical": _run_classical_variants,
    "mutation": _run_mutation_variants,
    "wsvm": _run_wsvm_variants,
    "sizes": _run_size_variants,
}
