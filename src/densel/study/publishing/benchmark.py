"""Score custom samplers on the published folds, and compare them with the published methods."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from densel.study.folds import FoldKey
from densel.study.outputs.digest import ACCURACY_METRICS, Digest
from densel.study.outputs.leaderboard import make_leaderboard_table, plot_reduction
from densel.study.outputs.page import use_figure_style
from densel.study.outputs.significance import apply_bonferroni
from densel.study.outputs.tables import make_summary_table
from densel.study.protocol.estimator_specs import EstimatorSpec
from densel.study.protocol.methods import STUDY_METHODS
from densel.study.publishing.fold_exchange import SELECTION_TABLE_TYPES, read_selection_table
from densel.study.publishing.published_results import (
    IndexChoice,
    evaluate_on_folds,
    find_data_directory,
    make_published_context_provider,
    published_results,
    resolve_fold_keys,
    select_on_folds,
)
from densel.study.steps.scoring import compute_scores


@dataclass(frozen=True, repr=False)
class BenchmarkResult:
    """The result of `benchmark`. The published methods are restricted to the folds that it ran."""

    scores: pd.DataFrame
    """One row per dataset, repeat, fold, method and classifier, as in scores.parquet."""
    selections: pd.DataFrame
    """The custom samplers' selected rows and CPU seconds per fold, as in selections.parquet."""
    published_selections: pd.DataFrame
    """The same for the published methods."""
    notice: str = ""
    """The unavailable datasets, if any, with instructions for supplying them."""

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's mean scores, as in summary.csv."""
        return make_summary_table(self._digest).values

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Each method's gain over a random sample of the same size, as in leaderboard.csv."""
        all_selections = pd.concat([self.published_selections, self.selections])
        return make_leaderboard_table(self._digest, all_selections).values

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Tests of each custom sampler against each other method, paired by dataset.

        Both accuracy and balanced accuracy are tested. `difference` is the custom sampler's mean
        minus the other method's, and `low` and `high` bound its 95% confidence interval. `p` is
        the Wilcoxon p-value, Bonferroni-corrected for the number of pairs.
        """
        digest = self._digest
        pairs = [
            (method, other)
            for method, other in product(digest.custom_methods, digest.list_methods())
            if method != other
        ]
        tests = pd.concat(
            [
                digest.compare([method], other, metric).assign(measure=metric, against=other)
                for metric, (method, other) in product(ACCURACY_METRICS, pairs)
            ],
            ignore_index=True,
        )
        n_unordered_pairs = len(set(map(frozenset, pairs)))
        tests["p"] = apply_bonferroni(tests["p"], n_unordered_pairs)
        return tests[["measure", "method", "against", *tests.loc[:, "mean":"p"]]]

    def plot(self) -> Figure:
        """Plot accuracy against reduction rate, with controls. Stars mark the custom samplers."""
        with use_figure_style():
            return plot_reduction(self._digest)

    @cached_property
    def _digest(self) -> Digest:
        return Digest(self.scores, self.notice)

    def __repr__(self) -> str:
        return f"{self.summary.round(3).to_string(index=False)}\n{self._digest.describe_basis()}"

    def _repr_markdown_(self) -> str:
        return make_summary_table(self._digest).to_markdown()


def benchmark(
    sampler: Any,
    *,
    name: str | None = None,
    datasets: Iterable[str] | str = "all",
    repeats: IndexChoice = 0,
    folds: IndexChoice = "all",
    size_parameter: str | Mapping[str, str] | None = None,
    scaled: bool | Mapping[str, bool] = False,
) -> BenchmarkResult:
    """Run samplers on the published folds, and score them as the study does.

    Parameters
    ----------
    sampler : sampler, DataFrame, str, Path, list or dict
        The method to score, a list of methods, or a dict of methods by name. A sampler is an
        object whose ``fit_resample(X, y)`` sets ``sample_indices_``, the distinct indices of the
        selected rows. It is cloned for each fold, and seeded if its ``random_state`` is None.
        A DataFrame or CSV file lists the rows that another program selected from the files of
        `export_folds`, in the columns dataset, repeat, fold and row.
    name : str, default=None
        The name of a single method in the results. By default, its class name or file stem.
    datasets : "all", str or list of str, default="all"
        The dataset names. "all" means the 40 small datasets, except any that is unavailable. With
        "magic" or "letter", the only published methods are Full and F50.
    repeats : "all", int or list of int, default=0
        The repeats to run, from 0 to 9. The two large datasets have only repeat 0.
    folds : "all", int or list of int, default="all"
        The folds to run, from 0 to 4, or from 0 to 9 for the two large datasets.
    size_parameter : str or dict of str to str, default=None
        The sampler parameter to set to the number of rows that F65 selected from each fold (F50
        for a large dataset), or a dict of such parameters by method name. Exceeding that size by
        more than one row per class raises ValueError.
    scaled : bool or dict of str to bool, default=False
        Whether the sampler receives features scaled to [-1, 1], or a dict of flags by method name.

    Returns
    -------
    BenchmarkResult
        With ``summary``, ``leaderboard``, ``tests``, ``plot()``, ``scores`` and ``selections``.

    See Also
    --------
    export_folds : Write the folds as CSV files for a sampler in another language.
    published_results : Return the published scores and selections.

    Examples
    --------
    >>> from densel import LDIS
    >>> from densel.study import benchmark
    >>> result = benchmark(LDIS(n_neighbors=9), name="LDIS-9", datasets="iris")  # doctest: +SKIP
    >>> result.summary["method"].iloc[-1]  # doctest: +SKIP
    'LDIS-9'
    """
    methods = _validate_methods(sampler, name)
    sampler_names = [
        key for key, method in methods.items() if not isinstance(method, SELECTION_TABLE_TYPES)
    ]
    size_parameters = _expand_per_sampler("size_parameter", size_parameter, sampler_names)
    scaled_flags = _expand_per_sampler("scaled", scaled, sampler_names)
    fold_keys, notice = resolve_fold_keys(datasets, repeats, folds)
    # Selection tables are read first, so that an invalid one fails before any sampler runs.
    selection_frames = [
        read_selection_table(method, key, fold_keys)
        for key, method in methods.items()
        if key not in sampler_names
    ]
    published = published_results()
    provider = make_published_context_provider()
    data_directory = find_data_directory()
    for key in sampler_names:
        context_keys = {size_parameters[key]: "n_rows"} if size_parameters.get(key) else {}
        spec = EstimatorSpec(
            methods[key], context_keys=context_keys, scaled=scaled_flags.get(key, False)
        )
        selection_frames.append(select_on_folds(fold_keys, key, spec, provider, data_directory))
    selections = pd.concat(selection_frames, ignore_index=True)
    tune_rows = published.run["settings"]["tune_rows"]
    predictions = evaluate_on_folds(selections, tune_rows, data_directory)
    published_scores = _filter_to_folds(published.scores, fold_keys)
    custom_scores = compute_scores(predictions, published.answers)
    return BenchmarkResult(
        scores=pd.concat([published_scores, custom_scores], ignore_index=True),
        selections=selections,
        published_selections=_filter_to_folds(published.selections, fold_keys),
        notice=notice,
    )


def _validate_methods(sampler: Any, name: str | None) -> dict[str, Any]:
    """Validate `benchmark`'s `sampler` and `name`, and return the methods by name."""
    is_collection = isinstance(sampler, Mapping | list | tuple)
    if is_collection and name is not None:
        raise ValueError(
            f"name applies only to a single sampler; got name={name!r} and a "
            f"{type(sampler).__name__}. Pass a dict to name several samplers."
        )
    if is_collection and not sampler:
        raise ValueError(f"sampler must contain at least one sampler; got {sampler!r}.")
    if isinstance(sampler, Mapping):
        named_methods = list(sampler.items())
    elif is_collection:
        named_methods = [(_get_default_name(method), method) for method in sampler]
    else:
        named_methods = [(name or _get_default_name(sampler), sampler)]
    methods = {}
    for key, method in named_methods:
        is_sampler = hasattr(method, "fit_resample") and not isinstance(method, type)
        if not (is_sampler or isinstance(method, SELECTION_TABLE_TYPES)):
            raise TypeError(
                "sampler must be an object with fit_resample, or a DataFrame or CSV file of "
                f"selected rows; got {method!r}."
            )
        if not isinstance(key, str):
            raise TypeError(f"A sampler's name must be a string; got {key!r}.")
        if key in STUDY_METHODS:
            raise ValueError(f"{key!r} is a published method; choose another name.")
        if key in methods:
            raise ValueError(f"Two samplers are named {key!r}. Pass a dict to name them.")
        methods[key] = method
    return methods


def _get_default_name(method: Any) -> str:
    """Return the file stem or class name of `method`, suffixed if a published method has it."""
    name = Path(method).stem if isinstance(method, str | Path) else type(method).__name__
    return f"{name} (yours)" if name in STUDY_METHODS else name


def _expand_per_sampler(parameter: str, value: Any, sampler_names: list[str]) -> Mapping[str, Any]:
    """Return `value` as a mapping by sampler name, broadcasting it if it is not a mapping."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(sampler_names, value)
    for key in value:
        if key not in sampler_names:
            raise ValueError(
                f"{parameter} has the key {key!r}, but the samplers are {sampler_names}."
            )
    return value


def _filter_to_folds(records: pd.DataFrame, fold_keys: list[FoldKey]) -> pd.DataFrame:
    """Return the `records` of `fold_keys`, for the methods that ran on all of these folds.

    Means over different folds would not be comparable.
    """
    records = records.merge(pd.DataFrame(fold_keys))
    record_counts = records.groupby("method")["fold"].transform("size")
    return records[record_counts == record_counts.max()]
