"""Aggregated scores, shared by the tables, the figures and the replication report."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from densel.evaluation.classifiers import CLASSIFIERS
from densel.evaluation.paper_metrics import compute_efficiency
from densel.study.outputs.basis import describe_basis, describe_missing_datasets
from densel.study.outputs.significance import (
    ALPHA,
    apply_bonferroni,
    run_mcnemar_test,
    run_paired_test,
)
from densel.study.protocol.methods import DENSITY_WEIGHTS, STUDY_METHODS, get_method_sort_key
from densel.study.results import Results
from densel.study.steps.records import SELECTION_KEYS

PAPER_INDICES = ["acc", "rr", "hdc", "e"]
"""Accuracy, reduction rate, Hellinger distance complement and efficiency."""
ACCURACY_METRICS = ["acc", "balanced_acc"]
METRICS = [*PAPER_INDICES, "balanced_acc"]
DENSITY_METHODS = tuple(DENSITY_WEIGHTS)
"""The paper's proposed method at each weight, F50 to F95."""
COMPETING_METHODS = ("WkNN", "WSVM", "CNN", "ENN", "DROP3", "ICF")
PAPER_METHODS = (*DENSITY_METHODS, *COMPETING_METHODS)
PAPER_SEVEN = ("F65", *COMPETING_METHODS)
"""The seven methods that the paper tests pairwise."""
NEWER_METHODS = ("LSSm", "LSBo", "LDIS", "FCNN", "RMHC", "CHC")
SAME_SIZE_METHODS = ("F65", "RMHC", "Matched", "Greedy", "Representative")
"""The methods that select as many rows as Random does."""
HEADINGS = {index: index.upper() for index in PAPER_INDICES} | {
    "balanced_acc": "Balanced ACC",
    "id": "ID",
    "difference": "Gain",
    "won_back": "Won back",
    "wins": "W",
    "ties": "T",
    "losses": "L",
    "p": "p",
    "n": "n",
    "d": "d",
    "c": "c",
}
"""The headings of the columns whose heading is not simply the capitalized name."""
_COMPARISON_COLUMNS = [
    "method",
    "mean",
    "reference",
    "difference",
    "low",
    "high",
    "wins",
    "ties",
    "losses",
    "p",
    "won_back",
]


@dataclass(frozen=True)
class Digest:
    """Means and paired tests of a study's scores.

    Parameters
    ----------
    scores : pandas.DataFrame
        Rows of `Results.scores`: one per dataset, repeat, fold, method and classifier.
    notice : str, default=""
        The notice of the run's missing datasets, which `describe_basis` appends.
    """

    scores: pd.DataFrame
    notice: str = ""

    @classmethod
    def of(cls, results: Results, *, large: bool = False) -> Digest:
        """Return the digest of the small datasets of `results`, or with `large`, the large ones."""
        datasets = results.run["datasets"]
        names = [name for name, metadata in datasets.items() if metadata["large"] == large]
        return cls(results.scores, describe_missing_datasets(results.run)).select_datasets(names)

    def select_datasets(self, datasets: Iterable[str]) -> Digest:
        """Return the digest restricted to the named `datasets`."""
        return Digest(self.scores[self.scores["dataset"].isin(list(datasets))], self.notice)

    def list_methods(self, methods: Iterable[str] | None = None) -> list[str]:
        """Return those of `methods` that have scores, or by default all that do."""
        candidates = self._methods if methods is None else methods
        return [method for method in candidates if method in self._methods]

    def has_method(self, method: str) -> bool:
        """Return whether `method` has scores."""
        return method in self._methods

    @cached_property
    def _methods(self) -> list[str]:
        return sorted(self.scores["method"].unique(), key=get_method_sort_key)

    @property
    def custom_methods(self) -> list[str]:
        """The names of the user's samplers."""
        return [method for method in self._methods if method not in STUDY_METHODS]

    @cached_property
    def classifiers(self) -> list[str]:
        """The names of the paper's seven classifiers, followed by the user's."""
        return [*CLASSIFIERS, *sorted(set(self.scores["classifier"].unique()) - {*CLASSIFIERS})]

    @property
    def accuracy_metrics(self) -> list[str]:
        """Those of `ACCURACY_METRICS` that `scores` has columns for."""
        return [metric for metric in ACCURACY_METRICS if metric in self.scores]

    @cached_property
    def controls(self) -> Digest:
        """The scores of random samples of each method's size, under that method's name.

        It is empty for results that were written before controls were stored.
        """
        renames = {f"control_{metric}": metric for metric in ACCURACY_METRICS}
        rows = self.scores.reindex(columns=[*SELECTION_KEYS, "classifier", "rr", *renames]).dropna()
        return Digest(rows[rows["method"] != "Full"].rename(columns=renames))

    def compute_median_seconds(self, selections: pd.DataFrame) -> pd.Series:
        """Return the median selection time per fold in `selections`, by method and dataset."""
        rows = selections[selections["dataset"].isin(self.scores["dataset"].unique())]
        return rows.groupby(["method", "dataset"])["seconds"].median()

    def describe_size_differences(self) -> str:
        """Return a sentence for each custom method whose subset size differs from Random's."""
        shares = 1 - self.means["rr"]
        return " ".join(
            f"{name} keeps {shares[name]:.1%} of the rows, and Random {shares['Random']:.1%}."
            for name in self.custom_methods
            if "Random" in shares and abs(shares[name] - shares["Random"]) > 0.001
        )

    def describe_basis(self, expected_methods: Iterable[str] = ()) -> str:
        """Return a footnote on the folds covered, and any missing `expected_methods` or dataset."""
        missing = [method for method in expected_methods if not self.has_method(method)]
        sentences = [describe_basis(self.folds)]
        if missing and len(self.scores):
            sentences.append(f"Not run: {', '.join(missing)}.")
        if self.notice:
            sentences.append(self.notice)
        return " ".join(sentences)

    @cached_property
    def n_datasets(self) -> int:
        return self.scores["dataset"].nunique()

    @cached_property
    def _paper_scores(self) -> pd.DataFrame:
        """The rows of the paper's classifiers. Excluding custom ones keeps ACC comparable."""
        return self.scores[self.scores["classifier"].isin(CLASSIFIERS)]

    @cached_property
    def folds(self) -> pd.DataFrame:
        """`METRICS` by dataset, repeat, fold and method, averaged over the paper's classifiers."""
        scores = self._paper_scores.reindex(columns=[*SELECTION_KEYS, *METRICS])
        folds = scores.groupby(SELECTION_KEYS, as_index=False).mean()
        return folds.assign(e=compute_efficiency(folds["acc"], folds["rr"], folds["hdc"]))

    @cached_property
    def dataset_means(self) -> pd.DataFrame:
        """`METRICS` by dataset and method."""
        return self.folds.groupby(["dataset", "method"])[METRICS].mean()

    @cached_property
    def means(self) -> pd.DataFrame:
        """`METRICS` by method. All datasets have equal weight."""
        return self.dataset_means.groupby("method").mean().reindex(self.list_methods())

    def by_dataset(self, metric: str, classifier: str | None = None) -> pd.DataFrame:
        """Return the mean of a metric for each dataset and method.

        Parameters
        ----------
        metric : str
            One of `METRICS`, or the name of a classifier, which selects its accuracy.
        classifier : str, optional
            The classifier whose accuracy to return. The default is the mean of the paper's seven.

        Returns
        -------
        pandas.DataFrame of shape (n_datasets, n_methods)
            The means over all folds.
        """
        if metric not in METRICS:
            classifier = metric
            metric = "acc"
        if classifier is None:
            return self.dataset_means[metric].unstack()
        return self._classifier_means[metric][classifier].unstack()

    @cached_property
    def _classifier_means(self) -> pd.DataFrame:
        groups = self.scores.groupby(["classifier", "dataset", "method"])
        return groups[self.accuracy_metrics].mean()

    def compute_accuracy_types(
        self, classifier: str, index_columns: list[str]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the paper's type 1 accuracy (of `classifier`) and type 2 (of the other six).

        Both are indexed by `index_columns` and have a column per method.
        """
        is_classifier = self._paper_scores["classifier"] == classifier
        return (
            self._paper_scores[is_classifier].pivot_table("acc", index_columns, "method"),
            self._paper_scores[~is_classifier].pivot_table("acc", index_columns, "method"),
        )

    @cached_property
    def non_rejection_counts(self) -> pd.DataFrame:
        """The number of datasets on which McNemar's test finds no difference from Full.

        It has a row per repeat and method, and a column per classifier. The folds of a repeat are
        pooled.
        """
        keys = ["repeat", "method", "classifier"]
        discordant_columns = ["only_full_right", "only_subset_right"]
        pooled = self.scores.groupby([*keys, "dataset"])[discordant_columns].sum()
        p_values = run_mcnemar_test(
            pooled["only_full_right"].to_numpy(), pooled["only_subset_right"].to_numpy()
        )
        counts = pd.Series(p_values >= ALPHA, index=pooled.index).groupby(keys).sum()
        return counts.unstack("classifier").reindex(columns=list(CLASSIFIERS))

    def compare(
        self, methods: Iterable[str], reference: str, metric: str, classifier: str | None = None
    ) -> pd.DataFrame:
        """Test each method against a reference method, paired by dataset.

        Parameters
        ----------
        methods : iterable of str
            The methods to test. Those without scores are skipped.
        reference : str
            The method to test against. If it has no scores, the result is empty.
        metric : str
            As in `by_dataset`.
        classifier : str, optional
            As in `by_dataset`.

        Returns
        -------
        pandas.DataFrame
            A row per method. `difference` is `mean` minus `reference`, with the 95% confidence
            interval `low` to `high`. `p` is from Wilcoxon's signed-rank test, with Bonferroni's
            correction for the number of methods. `won_back` is the share of the reference's
            accuracy loss, relative to Full, that the method recovers.
        """
        tested_methods = self.list_methods(methods) if self.has_method(reference) else []
        rows = []
        for method in tested_methods:
            scores = self.by_dataset(metric, classifier)
            pairs = scores[[method, reference]].dropna()
            test = run_paired_test(pairs[method], pairs[reference])
            reference_loss = scores.mean().get("Full", 0) - scores[reference].mean()
            recovered_share = float("nan")
            if metric not in ("rr", "hdc", "e") and reference_loss > 0:
                recovered_share = test.difference.mean / reference_loss
            outcomes = [test.wins, test.ties, test.losses]
            rows.append(
                [method, *pairs.mean(), *test.difference, *outcomes, test.p, recovered_share]
            )
        tests = pd.DataFrame(rows, columns=_COMPARISON_COLUMNS)
        return tests.assign(p=apply_bonferroni(tests["p"], len(rows)))
