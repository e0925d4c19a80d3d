"""The experiments' tables, computed from the stored trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
from scipy.stats import norm

from densel.study.experiments.ishibuchi import DATASETS, GAUSSIAN_DATASETS
from densel.study.experiments.ishibuchi.design import (
    DATASET_TITLES,
    MAIN_SETTINGS,
    N_GAUSSIAN_TEST,
    N_GAUSSIAN_TRAIN,
    SETTINGS,
    get_validation_scheme,
)
from densel.study.outputs.markup import ResultTable
from densel.study.protocol.catalog import CATALOG
from densel.study.steps.records import read_json

_HEADINGS = {
    "g": "Training accuracy",
    "test": "Test accuracy",
    "network": "Network's accuracy",
    "g_sd": "SD",
    "test_sd": "SD",
    "network_sd": "SD",
    "protocol": "Test protocol",
    "best_possible": "Bayes accuracy",
}
_BASELINE_NOTE = "1-NN keeps every row and feature."
_TENFOLD_NOTE = "The real datasets are tested in 10 folds (our choice)."


@dataclass(frozen=True)
class TrialResults:
    """The content of the files that `collect_trials` writes."""

    records: pd.DataFrame
    """One row per dataset, trial, setting and split."""
    settings: dict[str, Any]
    example: dict[str, Any]

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read trials.parquet, settings.json and example.json from `directory`."""
        return cls(
            records=pd.read_parquet(directory / "trials.parquet"),
            settings=read_json(directory / "settings.json"),
            example=read_json(directory / "example.json"),
        )

    @property
    def datasets(self) -> list[str]:
        """The datasets that were run, in the order of `DATASETS`."""
        return [name for name in DATASETS if name in set(self.records["dataset"])]

    @property
    def basis(self) -> str:
        """The caption that states the numbers of trials and generations, and missing datasets."""
        text = (
            f"Trials: {self.settings['trials']} of the slides' 30. Generations: "
            f"{self.settings['generations']}. Our transcript of the slides holds no "
            "results to compare with."
        )
        missing_titles = [DATASET_TITLES[name] for name in DATASETS if name not in self.datasets]
        if missing_titles:
            text += f" Not run: {', '.join(missing_titles)}."
        return text

    def get_records(self, dataset: str, setting: str, split: str) -> pd.DataFrame:
        """Return the records for `dataset`, `setting` and `split`, one per trial."""
        return self._groups.get_group((dataset, setting, split))

    @cached_property
    def _groups(self) -> Any:
        return self.records.groupby(["dataset", "setting", "split"])


def make_tables(trials: TrialResults) -> dict[str, ResultTable]:
    """Return each table of `TABLES`, by name."""
    mutation_settings = [
        f"g{measure}{suffix}"
        for measure in "AB"
        for suffix in ("", ", unbiased 0.01", ", unbiased 0.1")
    ]
    feature_selection_settings = [
        f"g{measure}{suffix}" for measure in "AB" for suffix in ("", ", instances only")
    ]
    variant_settings = [
        name for name, setting in SETTINGS.items() if "gB" in name and "tenfold" in setting.splits
    ]
    return {
        "datasets": _make_datasets_table(trials),
        "training": _make_means_table(
            trials,
            title="Performance on training data",
            split="training",
            settings=MAIN_SETTINGS,
            metrics=["g"],
            legend="Accuracy is the setting's own measure g over the number of rows. "
            f"{_BASELINE_NOTE} Its accuracy is leave-one-out, as under gB.",
        ),
        "test": _make_means_table(
            trials,
            title="Performance on test data",
            split="test",
            settings=MAIN_SETTINGS,
            metrics=["test"],
            legend="Leave-one-out for Iris and Appendicitis, 10 folds for the other real data. "
            f"{_BASELINE_NOTE}",
        ),
        "mutation": _make_means_table(
            trials,
            title="Biased against unbiased mutation, on training data",
            split="training",
            settings=mutation_settings,
            metrics=["g", "fitness"],
            legend="gA and gB drop a row with probability 0.1 and add one with 0.01. The unbiased "
            "settings (our choice) use the stated probability both ways.",
        ),
        "feature_selection": _make_means_table(
            trials,
            title="Effect of feature selection",
            split="test",
            settings=feature_selection_settings,
            metrics=["g", "test"],
            legend="Leave-one-out for Iris and Appendicitis, 10 folds for the other real data.",
        ),
        "network": _make_means_table(
            trials,
            title="Effect on a neural network",
            split="tenfold",
            settings=MAIN_SETTINGS,
            metrics=["test", "network"],
            legend="Test accuracy is 1-NN's. The network (10 tanh units, our choice) trains on the "
            f"same rows and features. {_BASELINE_NOTE} {_TENFOLD_NOTE}",
        ),
        "variants": _make_means_table(
            trials,
            title="Some variants",
            split="tenfold",
            settings=variant_settings,
            metrics=["g", "test"],
            legend="The variants are our choice. Wg weighs a correct row (5 in gB) and WF a kept "
            f"feature (1 in gB). {_TENFOLD_NOTE}",
        ),
    }


def _make_means_table(
    trials: TrialResults,
    *,
    title: str,
    split: str,
    settings: Sequence[str],
    metrics: Sequence[str],
    legend: str,
) -> ResultTable:
    """Return the mean subset size and `metrics` over the trials, per dataset and setting."""
    rows = []
    for dataset in trials.datasets:
        for setting in settings:
            records = trials.get_records(dataset, setting, split)
            row = {"dataset": DATASET_TITLES[dataset], "setting": setting}
            for column in ("rows", "features", *metrics):
                row[column] = records[column].mean()
                if f"{column}_sd" in _HEADINGS:
                    row[f"{column}_sd"] = records[column].std()
            rows.append(row)
    legend = f"Means over the trials; SD is the accuracy's standard deviation over them. {legend}"
    return ResultTable(title, pd.DataFrame(rows), trials.basis, legend, _HEADINGS)


def _make_datasets_table(trials: TrialResults) -> ResultTable:
    """Return each dataset's shape, test protocol and, if synthetic, Bayes accuracy."""
    rows = []
    for name in trials.datasets:
        if name in GAUSSIAN_DATASETS:
            shape = (N_GAUSSIAN_TRAIN, 2, 2)
            # Each class mean is at distance sqrt(1/2) from the optimal decision boundary.
            bayes_accuracy = norm.cdf(0.5**0.5 / GAUSSIAN_DATASETS[name])
        else:
            shape = (CATALOG[name].n, CATALOG[name].d, CATALOG[name].c)
            bayes_accuracy = float("nan")
        scheme = get_validation_scheme(name, "test")
        rows.append((DATASET_TITLES[name], *shape, scheme, bayes_accuracy))
    columns = ["dataset", "rows", "features", "classes", "protocol", "best_possible"]
    deviations = " or ".join(map(str, GAUSSIAN_DATASETS.values()))
    legend = (
        f"Our choices: the Gaussian classes have means (0, 1) and (1, 0) and standard deviation "
        f"{deviations}, and each trial draws new training rows and {N_GAUSSIAN_TEST:,} test rows. "
        'The transcript says only "cancer data", so both Breast and Wisconsin are run.'
    )
    return ResultTable(
        "Datasets", pd.DataFrame(rows, columns=columns), trials.basis, legend, _HEADINGS
    )
