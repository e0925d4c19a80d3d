"""Access to the published results and folds, and evaluation of further methods on those folds."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from densel.study.datasets import PROCESSED_DIRECTORY
from densel.study.download import fetch_all
from densel.study.folds import Fold, FoldKey
from densel.study.outputs.basis import describe_missing_datasets
from densel.study.protocol.catalog import CATALOG, count_folds, count_repeats, is_large
from densel.study.protocol.estimator_specs import EstimatorSpec
from densel.study.protocol.plan import resolve_choices
from densel.study.results import PUBLISHED_DIRECTORY, Results
from densel.study.steps.prediction import evaluate_selections
from densel.study.steps.records import FOLD_KEYS
from densel.study.steps.selection import ContextProvider, run_method

IndexChoice = Iterable[int] | int | str
"""The repeats or folds to use: "all", one index or several."""


def published_results() -> Results:
    """Return the published scores and selections.

    Returns
    -------
    Results
        The content of ``results/published``, with ``scores``, ``selections`` and ``kept()``.

    See Also
    --------
    published_fold : Load the fold that a published selection refers to.

    Examples
    --------
    >>> from densel.study import published_results
    >>> len(published_results().kept("iris", repeat=0, fold=0, method="Full"))
    120
    """
    return Results(find_repository_root() / PUBLISHED_DIRECTORY)


def published_fold(dataset: str, repeat: int = 0, fold: int = 0) -> Fold:
    """Return a fold of the published study, downloading the dataset on first use.

    Parameters
    ----------
    dataset : str
        The dataset name, such as "iris".
    repeat : int, default=0
        The repeat, from 0 to 9. The two large datasets have only repeat 0.
    fold : int, default=0
        The test fold, from 0 to 4, or from 0 to 9 for the two large datasets.

    Returns
    -------
    Fold
        With ``train_rows``, ``train``, ``train_scaled`` and ``train_labels``, and the same
        attributes for ``test``.

    See Also
    --------
    published_results : Return the published scores and selections.

    Examples
    --------
    >>> from densel.study import published_fold
    >>> published_fold("iris", repeat=3, fold=1).train.shape  # doctest: +SKIP
    (120, 4)
    """
    require_datasets([dataset], find_data_directory())
    n_repeats = count_repeats(dataset)
    n_folds = count_folds(dataset)
    if repeat not in range(n_repeats) or fold not in range(n_folds):
        raise ValueError(
            f"{dataset} has repeats 0-{n_repeats - 1} and folds 0-{n_folds - 1}; "
            f"got repeat={repeat!r}, fold={fold!r}."
        )
    return FoldKey(dataset, repeat, fold).load_fold(find_data_directory())


def find_repository_root() -> Path:
    """Return the clone that contains the working directory, or else the one with this file."""
    for directory in (Path.cwd(), *Path.cwd().parents, Path(__file__).parents[4]):
        if (directory / PUBLISHED_DIRECTORY / "run.json").is_file():
            return directory
    raise FileNotFoundError(
        f"The published results are in densel's repository, under {PUBLISHED_DIRECTORY}. Work "
        "inside a clone of it, or install the clone with: pip install --editable '.[study]'"
    )


def find_data_directory() -> Path:
    """Return the repository's directory of processed datasets."""
    return find_repository_root() / PROCESSED_DIRECTORY


def make_published_context_provider() -> ContextProvider:
    """Return a provider of the published settings, SVM parameters and reference sizes."""
    results = published_results()
    return ContextProvider(results.run["settings"], results.tuning, results.selections)


def resolve_fold_keys(
    datasets: Iterable[str] | str, repeats: IndexChoice, folds: IndexChoice
) -> tuple[list[FoldKey], str]:
    """Fetch `datasets`, and return the requested fold keys and a notice of unavailable datasets.

    `datasets="all"` means the small datasets, and skips unavailable ones with a warning. If an
    explicitly named dataset is unavailable, or none is available, raise FileNotFoundError.
    """
    use_all_datasets = isinstance(datasets, str) and datasets == "all"
    if use_all_datasets:
        names = [name for name in CATALOG if not is_large(name)]
    else:
        names = resolve_choices("datasets", datasets, CATALOG)
    # Each index must be valid for each dataset, so that no dataset is skipped silently.
    fold_keys = [
        FoldKey(name, repeat, fold)
        for name in names
        for repeat in resolve_choices(f"repeats of {name}", repeats, range(count_repeats(name)))
        for fold in resolve_choices(f"folds of {name}", folds, range(count_folds(name)))
    ]
    if not fold_keys:
        raise ValueError(
            "datasets, repeats and folds must each have at least one value; got "
            f"datasets={datasets!r}, repeats={repeats!r}, folds={folds!r}."
        )
    missing = fetch_all(names, find_data_directory())
    available = {name: {"large": is_large(name)} for name in names if name not in missing}
    notice = describe_missing_datasets({"datasets": available, "missing": missing})
    if notice:
        if not (available and use_all_datasets):
            raise FileNotFoundError(notice)
        warnings.warn(notice, stacklevel=3)
    return [fold_key for fold_key in fold_keys if fold_key.dataset in available], notice


def require_datasets(datasets: Iterable[str], data_directory: Path) -> None:
    """Fetch `datasets` into `data_directory`. Raise FileNotFoundError if one is unavailable."""
    missing = fetch_all(datasets, data_directory)
    if missing:
        raise FileNotFoundError(" ".join(f"Missing: {name}. {missing[name]}" for name in missing))


def select_on_folds(
    fold_keys: Sequence[FoldKey],
    method: str,
    spec: EstimatorSpec,
    provider: ContextProvider,
    data_directory: Path,
) -> pd.DataFrame:
    """Run `method` on each of `fold_keys`, and return its rows of `Results.selections`."""
    records = []
    for fold_key in tqdm(fold_keys, method, unit="fold", disable=None, leave=False):
        split = fold_key.load_fold(data_directory)
        context = provider.get_context(fold_key, split)
        records.append(run_method(fold_key, split, method, spec, context))
    return pd.DataFrame(records)


def evaluate_on_folds(
    selections: pd.DataFrame, tune_rows: int, data_directory: Path
) -> pd.DataFrame:
    """Return the prediction records for `selections`, which are rows of `Results.selections`."""
    records = []
    groups = selections.groupby(FOLD_KEYS, sort=False)
    for key, fold_selections in tqdm(groups, "classifiers", unit="fold", disable=None, leave=False):
        split = FoldKey(*key).load_fold(data_directory)
        records += evaluate_selections(split, fold_selections.to_dict("records"), tune_rows)
    return pd.DataFrame(records)
