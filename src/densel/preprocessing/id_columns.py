"""Statistics for detecting identifier columns, which leak the label in a table sorted by class."""

import re
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

_SKETCH_SIZE = 4096
_HASH_RANGE = 2**64


@dataclass(frozen=True)
class ValueFrequencies:
    """The count of each distinct value of a column, keyed by hash. `+` merges two partitions.

    `to_sketch` reduces it to a k-minimum-values sketch, in which every partition counts the same
    random sample of values: those whose hash is below `hash_limit`. The sketch also keeps the two
    most frequent values, which such a sample would miss.
    """

    hashes: np.ndarray
    counts: np.ndarray
    hash_limit: int = _HASH_RANGE

    @classmethod
    def from_counts(cls, values: np.ndarray, counts: np.ndarray) -> Self:
        """Return the frequencies of the distinct `values`, which occur `counts` times."""
        return cls(pd.util.hash_array(values, categorize=False), counts)

    def __add__(self, other: Self) -> ValueFrequencies:
        hashes, inverse = np.unique_inverse(np.append(self.hashes, other.hashes))
        counts = np.bincount(inverse, np.append(self.counts, other.counts))
        return ValueFrequencies(hashes, counts, min(self.hash_limit, other.hash_limit)).to_sketch()

    def to_sketch(self) -> ValueFrequencies:
        """Return the counts of the `_SKETCH_SIZE` smallest hashes and the two most frequent."""
        if len(self.hashes) <= _SKETCH_SIZE:
            return self
        limit = min(self.hash_limit, int(np.partition(self.hashes, _SKETCH_SIZE)[_SKETCH_SIZE]))
        mask = self.hashes < limit
        mask[np.argpartition(self.counts, -2)[-2:]] = True
        return ValueFrequencies(self.hashes[mask], self.counts[mask], limit)

    def estimate_distinct_counts(self) -> tuple[float, float]:
        """Return the estimated numbers of values that occur once, and more than once."""
        sampled_counts = self.counts[self.hashes < self.hash_limit]
        scale = _HASH_RANGE / self.hash_limit
        n_repeated = max(float(np.sum(sampled_counts > 1) * scale), float(np.sum(self.counts > 1)))
        return np.sum(sampled_counts == 1) * scale, n_repeated

    def is_free_text(self, n_rows: int) -> bool:
        """Return whether so few values repeat that they are names or comments, not categories."""
        n_singletons, n_repeated = self.estimate_distinct_counts()
        if n_singletons > n_rows / 2:
            return n_singletons > 2 and n_repeated <= n_singletons // 8
        return n_singletons >= 20 and n_repeated <= 1


@dataclass(frozen=True)
class IntegerSequence:
    """A summary of consecutive rows of non-missing integers. `+` appends the following rows."""

    first: int
    last: int
    n_unit_steps: int
    """The number of rows that differ by 1 from the previous row."""

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        """Return the summary of the non-empty integer array `values`."""
        is_unit_step = np.abs(np.diff(values.astype(np.int64, copy=False))) == 1
        return cls(int(values[0]), int(values[-1]), int(np.count_nonzero(is_unit_step)))

    def __add__(self, other: Self) -> IntegerSequence:
        n_unit_steps = self.n_unit_steps + other.n_unit_steps
        if abs(other.first - self.last) == 1:
            n_unit_steps += 1
        return IntegerSequence(self.first, other.last, n_unit_steps)


def is_id_name(name: Any) -> bool:
    """Return whether the column `name` suggests an identifier, as "user_id" and "index" do."""
    return bool(re.search(r"^Unnamed: 0$|(?i:(^|[\W_])id|^index)$|[a-z]I[dD]$", str(name)))


def warn_column_excluded(name: Any, reason: str) -> None:
    """Warn that the column `name` is not used as a feature. `reason` is a verb phrase."""
    warnings.warn(f"Column {name!r} {reason}, so it is left out of the distances.", stacklevel=2)
