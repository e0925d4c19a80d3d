"""Read access to a results directory, the only input of the tables and figures."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from densel.study.steps.records import SELECTION_KEYS, read_json, unpack_indices

PUBLISHED_DIRECTORY = Path("results/published")


@dataclass(frozen=True)
class Results:
    """The files of a results directory, each read on first access.

    Parameters
    ----------
    folder : Path
        A protocol's results directory, or the published one, which has a subdirectory per repeat.

    See Also
    --------
    densel.study.published_results : Return the published results.

    Examples
    --------
    >>> from pathlib import Path
    >>> from densel.study.results import Results
    >>> Results(Path("results/published")).run["protocol"]  # doctest: +SKIP
    'paper'
    """

    # The user docs show this name.
    folder: Path

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores, with one row per dataset, repeat, fold, method and classifier.

        The other columns are acc, rr, hdc, n_train, n_selected, n_test, McNemar's discordant counts
        only_full_right and only_subset_right, and balanced_acc, which version 0.1.0 did not write.
        control_acc and control_balanced_acc score a random sample of the same size; version 0.2.0
        and earlier did not write them.
        """
        return self._read_all_repeats("scores.parquet")

    @cached_property
    def selections(self) -> pd.DataFrame:
        """The selections, with one row per dataset, repeat, fold and method.

        The other columns are n_train, kept (a bitmask of the training rows) and seconds.
        """
        return self._read_all_repeats("selections.parquet")

    @cached_property
    def answers(self) -> pd.DataFrame:
        """The method Full's test results, with one row per dataset, repeat, fold and classifier.

        The column `right` is a bitmask of the correctly classified test rows.
        """
        return self._read_all_repeats("answers.parquet")

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """Table 4's SVM grid searches, with one row per dataset and grid point.

        The columns are dataset, log2_c, log2_gamma, accuracy and chosen.
        """
        return pd.read_parquet(Path(self.folder, "tuning.parquet"))

    @cached_property
    def run(self) -> dict[str, Any]:
        """The run's metadata, from run.json.

        "protocol" is the protocol name. "datasets" maps each dataset that ran to its id, n, d, c
        and large. "missing" maps each requested but unavailable dataset to instructions for
        supplying it.
        """
        return read_json(Path(self.folder, "run.json"))

    def kept(self, dataset: str, repeat: int, fold: int, method: str) -> np.ndarray:
        """Return the indices of the training rows that a method selected.

        Parameters
        ----------
        dataset : str
            The dataset name.
        repeat : int
            The zero-based index of the repetition.
        fold : int
            The zero-based index of the test fold.
        method : str
            The method name, such as "F65".

        Returns
        -------
        ndarray of shape (n_selected,)
            Ascending indices into the fold's training set.
        """
        key = (dataset, repeat, fold, method)
        if key not in self._selection_bitmasks:
            named_key = dict(zip(SELECTION_KEYS, key, strict=True))
            raise KeyError(f"{self.folder} contains no selection for {named_key}")
        return unpack_indices(self._selection_bitmasks[key])

    @cached_property
    def _selection_bitmasks(self) -> dict[tuple, bytes]:
        return self.selections.set_index(SELECTION_KEYS)["kept"].to_dict()

    def _read_all_repeats(self, file_name: str) -> pd.DataFrame:
        """Concatenate the files named `file_name` in `directory` and its repeat subdirectories."""
        directory = Path(self.folder)
        paths = [*directory.glob(file_name), *sorted(directory.glob(f"repeat-*/{file_name}"))]
        if not paths:
            raise FileNotFoundError(f"{self.folder} contains no {file_name}")
        return pd.concat(map(pd.read_parquet, paths), ignore_index=True)
