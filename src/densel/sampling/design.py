"""The sampling design for rows: inclusion probabilities, weights and a stratified random sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from densel.messages import select_wording
from densel.sampling.allocation import (
    allocate_counts,
    compute_inclusion_probabilities,
    round_shares,
)
from densel.sampling.frame import SamplingFrame
from densel.sampling.probabilities import condition_on_required
from densel.sampling.result import SelectionResult
from densel.sampling.strata import ZERO_WEIGHT_PRIORITY, compute_stratum_shares
from densel.sampling.systematic import draw_systematic_sample
lazy from densel.sampling.coverage import ClassCoverage
lazy from densel.sampling.rounding import balance_sample

# Bounds on the quantile bins of a continuous column.
_MIN_SELECTED_ROWS_PER_BIN = 40
_MAX_BINS = 10


@dataclass(frozen=True)
class SamplingDesign:
    """A random sample and the design that it was drawn from. Each array has shape (n_rows,).

    Swapping a selected row for another of its substratum preserves all constraints.
    """

    substrata: np.ndarray
    """A code for each combination of stratum, target classes or bins, and `required` flag."""
    selected_mask: np.ndarray
    probabilities: np.ndarray
    """Each row's probability of being selected, which is 1 for a required row."""
    weights: np.ndarray
    """The weight that each row gets in the subset if it is selected."""
    sample_weight: np.ndarray
    """Each row's weight in the table."""

    def __getitem__(self, indices: Any) -> SamplingDesign:
        return SamplingDesign(
            substrata=self.substrata[indices],
            selected_mask=self.selected_mask[indices],
            probabilities=self.probabilities[indices],
            weights=self.weights[indices],
            sample_weight=self.sample_weight[indices],
        )

    def to_result(self, labels: np.ndarray) -> SelectionResult:
        """Return the selected rows with their `labels` and weights."""
        mask = self.selected_mask
        return SelectionResult(np.flatnonzero(mask), labels[mask], self.weights[mask])


def draw_design(
    frame: SamplingFrame,
    counts: np.ndarray,
    random_state: np.random.RandomState,
    *,
    by_class: bool = False,
    weighted: bool = False,
) -> SamplingDesign:
    """Draw a sample of `counts.sum()` rows or, with `by_class`, `counts[c]` rows of each class c.

    With `weighted`, a row's probability is proportional to its class's sampling rate times its
    `sample_weight`.
    """
    labels, required, sample_weight = frame.labels, frame.required, frame.sample_weight
    strata = frame.stratum_codes
    total = int(counts.sum())
    priorities = np.where(
        sample_weight > 0, sample_weight if weighted else 1.0, ZERO_WEIGHT_PRIORITY
    )
    if weighted:
        priorities *= (counts / np.bincount(labels))[labels]
    if by_class:
        _check_required_counts(np.bincount(strata, required), counts)
    shares = counts if by_class else _compute_shares(frame, priorities, total, weighted)
    stratum_counts = round_shares(shares, random_state.uniform())
    design_probabilities = compute_inclusion_probabilities(priorities, strata, stratum_counts)

    target_codes = [labels, *(discretize_values(values, total) for values in frame.targets)]
    substrata, example_indices = _assign_substrata(frame, target_codes, total)
    probabilities = inclusion_probabilities = design_probabilities
    if required.any():
        probabilities, inclusion_probabilities = condition_on_required(
            design_probabilities,
            sizes=np.ones(len(labels)),
            required=required,
            regions=frame.regions,
            strata=strata,
            substrata=substrata,
            stratum_totals=stratum_counts,
        )

    expected_counts = np.bincount(substrata, probabilities)
    floors = np.floor(expected_counts + 1e-9)
    fractions = np.maximum(expected_counts - floors, 0)
    rounded_up = draw_systematic_sample(fractions, strata[example_indices], random_state)
    if frame.strata is not None or frame.targets:
        _balance_rounding(
            rounded_up,
            fractions=fractions,
            base_counts=floors + np.bincount(substrata, required),
            strata=strata[example_indices],
            target_codes=[codes[example_indices] for codes in target_codes],
            expected_counts=_compute_target_counts(frame, target_codes, design_probabilities),
            random_state=random_state,
        )
    selected_mask = required | _draw_within_substrata(
        frame, probabilities, substrata, floors + rounded_up, random_state
    )
    if frame.covers_classes and frame.find_missing_classes(selected_mask):
        parts = np.where(selected_mask, 0, 1)
        has_bounds = frame.min_per_stratum > 0 or frame.max_per_stratum < np.inf
        coverage = ClassCoverage(frame, random_state)
        coverage.add_missing_classes(parts, part=0, n_parts=2, within_strata=has_bounds)
        selected_mask = parts == 0

    return SamplingDesign(
        substrata=2 * substrata + required,
        selected_mask=selected_mask,
        probabilities=np.where(required, 1, np.maximum(probabilities, 1e-15)),
        weights=_compute_weights(frame, inclusion_probabilities, shares, stratum_counts),
        sample_weight=sample_weight,
    )


def discretize_values(values: np.ndarray, n_selected: int) -> np.ndarray:
    """Return the quantile bin of each float in `values`. Integer codes are returned unchanged.

    The number of bins grows with the sample size `n_selected`.
    """
    if values.dtype.kind != "f":
        return values
    n_bins = np.clip(n_selected // _MIN_SELECTED_ROWS_PER_BIN, 2, _MAX_BINS)
    return np.quantile(values, np.arange(1, n_bins) / n_bins).searchsorted(values)


def _check_required_counts(required_counts: np.ndarray, class_counts: np.ndarray) -> None:
    """Raise ValueError if a class has more required rows than its entry of `class_counts`."""
    exceeds_count = required_counts > class_counts
    if exceeds_count.any():
        label = exceeds_count.argmax()
        keep, size = select_wording("keep", "--keep"), select_wording("size", "--size")
        raise ValueError(
            f"{keep} has {required_counts[label]:,.0f} rows of a class to which {size} allocates "
            f"only {class_counts[label]:,}."
        )


def _compute_shares(
    frame: SamplingFrame, priorities: np.ndarray, total: int, weighted: bool
) -> np.ndarray:
    """Return each stratum's real-valued share of `total`.

    Shares are proportional to the number of rows of positive weight or, with `weighted` and no
    explicit strata, to the inclusion probabilities that `priorities` give.
    """
    strata = frame.stratum_codes
    row_shares = frame.sample_weight > 0
    if weighted and frame.strata is None:
        row_shares = compute_inclusion_probabilities(
            priorities, np.zeros_like(strata), np.array([total])
        )
    return compute_stratum_shares(frame, np.bincount(strata, row_shares), total)


def _compute_weights(
    frame: SamplingFrame, probabilities: np.ndarray, shares: np.ndarray, stratum_counts: np.ndarray
) -> np.ndarray:
    """Return each row's `sample_weight` divided by its unconditional inclusion probability.

    `probabilities` are conditional on `stratum_counts`, the random rounding of `shares`.
    """
    strata, required = frame.stratum_codes, frame.required
    # A stratum with a share below 1 is sampled only with that probability.
    sampled_rates = np.minimum(shares - np.bincount(strata, required), 1)
    is_represented = np.bincount(strata, required & (frame.regions > 0)) > 0
    sampled_rates[is_represented | (sampled_rates < 1e-9)] = 1
    probabilities = np.where(required, probabilities, probabilities * sampled_rates[strata])
    # A row of probability 0 is selected only to cover a rare class. Calibration sets its weight.
    mean_probability = stratum_counts.sum() / len(strata)
    return frame.sample_weight / np.where(probabilities > 1e-9, probabilities, mean_probability)


def _assign_substrata(
    frame: SamplingFrame, target_codes: list[np.ndarray], total: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's substratum, and the index of one row of each substratum.

    Substrata are the combinations of stratum, `target_codes`, weight bin and region that occur,
    numbered in lexicographic order.
    """
    columns = [frame.stratum_codes, *target_codes]
    if frame.weights is not None:
        # Balancing swaps are biased against rows of large weight unless their count is fixed.
        columns.append(np.where(frame.weights > 0, discretize_values(frame.weights, total) + 1, 0))
    if frame.required.any():
        columns.append(frame.regions)
    substrata = np.zeros_like(columns[0])
    for codes in columns:
        substrata = substrata * (codes.max() + 1) + codes
        if substrata.max() < 4 * len(substrata):
            substrata = (np.cumsum(np.bincount(substrata) > 0) - 1)[substrata]
        else:
            substrata = np.unique_inverse(substrata)[1]
    example_indices = np.empty(substrata.max() + 1, dtype=np.int64)
    example_indices[substrata] = np.arange(len(substrata))
    return substrata, example_indices


def _compute_target_counts(
    frame: SamplingFrame, target_codes: list[np.ndarray], probabilities: np.ndarray
) -> list[np.ndarray]:
    """Return, for each target, the expected number of selected rows with each of its codes."""
    counts = [np.bincount(codes, probabilities) for codes in target_codes]
    total = round(probabilities.sum())
    if frame.covers_classes and total >= len(counts[0]):
        counts[0] = allocate_counts(counts[0], total)
    return counts


def _balance_rounding(
    rounded_up: np.ndarray,
    *,
    fractions: np.ndarray,
    base_counts: np.ndarray,
    strata: np.ndarray,
    target_codes: list[np.ndarray],
    expected_counts: list[np.ndarray],
    random_state: np.random.RandomState,
) -> None:
    """Swap entries of `rounded_up` within strata, in place, to approach `expected_counts`.

    `expected_counts` has an array for each target. All other arrays have shape (n_substrata,).
    """
    counts = [
        np.bincount(codes, base_counts + rounded_up, len(expected))
        for codes, expected in zip(target_codes, expected_counts, strict=True)
    ]
    imbalance = np.concatenate(counts) - np.concatenate(expected_counts)
    if np.abs(imbalance).max() <= 0.5:
        return

    fractional_indices = np.flatnonzero(fractions > 1e-6)
    column_offsets = np.cumsum([0, *map(len, expected_counts)])[:-1]
    columns = (np.column_stack(target_codes)[fractional_indices] + column_offsets).ravel()
    # An error of one row matters most to a rare class.
    scales = (np.concatenate(expected_counts) + 1.0) ** -0.125
    indptr = np.arange(len(fractional_indices) + 1) * len(target_codes)
    values = csr_array((scales[columns], columns, indptr), (len(fractional_indices), len(scales)))
    mask = rounded_up[fractional_indices]
    balance_sample(values, imbalance * scales, mask, strata[fractional_indices], random_state)
    rounded_up[fractional_indices] = mask


def _draw_within_substrata(
    frame: SamplingFrame,
    probabilities: np.ndarray,
    substrata: np.ndarray,
    counts: np.ndarray,
    random_state: np.random.RandomState,
) -> np.ndarray:
    """Return the mask of a systematic sample with `counts[s]` rows of each substratum s.

    Rows are sorted by the first continuous target if there is one, and otherwise shuffled.
    """
    probabilities = compute_inclusion_probabilities(probabilities, substrata, counts)
    order = random_state.permutation(len(substrata))
    continuous_targets = [values for values in frame.targets if values.dtype.kind == "f"]
    if continuous_targets:
        order = order[np.argsort(continuous_targets[0][order], kind="stable")]
    sort_keys = substrata[order].astype(np.min_scalar_type(len(counts)))
    order = order[np.argsort(sort_keys, kind="stable")]
    mask = np.empty(len(substrata), dtype=bool)
    mask[order] = draw_systematic_sample(probabilities[order], substrata[order], random_state)
    return mask
