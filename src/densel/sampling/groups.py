"""Select whole groups, balanced on their column sums, with a total row count close to a target.

A group's inclusion probability does not depend on its size. So a stratum gets exactly its share
only if none of its groups exceeds that share; the other strata's remainders are carried over.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from densel.sampling.allocation import (
    compute_inclusion_probabilities,
    compute_shares,
    round_shares,
)
from densel.sampling.coverage import ClassCoverage
from densel.sampling.frame import SamplingFrame
from densel.sampling.group_sums import FeatureSums, standardize_sums
from densel.sampling.probabilities import condition_on_required
from densel.sampling.result import SelectionResult
from densel.sampling.rounding import balance_sample
from densel.sampling.strata import ZERO_WEIGHT_PRIORITY, compute_min_counts, compute_stratum_shares
from densel.sampling.stratification import split_indices_by_class
from densel.sampling.subset_sum import adjust_total, approach_total
from densel.sampling.systematic import draw_systematic_sample

# Swapped groups differ in size by less than this factor. The search would otherwise prefer small
# groups, whose sums are easier to fit.
_BAND_RATIO = 1.3
# The weight of a count of rows, relative to a feature, in each stage of the search.
_SIZE_WEIGHTS = 3, 30
_BINDING_WEIGHT = 1000


def select_groups(
    frame: SamplingFrame,
    total: int,
    random_state: np.random.RandomState,
    feature_sums: FeatureSums | None = None,
) -> SelectionResult:
    """Select whole groups with about `total` rows.

    The selection is balanced on the targets of `frame`, and on `feature_sums` if that is not None.
    """
    design = _GroupDesign(frame, total, random_state)
    selected = design.draw_groups()
    design.balance_groups(selected, standardize_sums(frame, len(selected), feature_sums))
    design.enforce_bounds(selected)
    indices = np.flatnonzero(selected[design.groups])
    weights = frame.sample_weight[indices] * design.weights[design.groups[indices]]
    return SelectionResult(indices, frame.labels[indices], weights)


class _GroupDesign:
    """The sampling design for groups.

    Its methods modify `selected`, a mask of shape (n_groups,), in place.
    """

    def __init__(
        self, frame: SamplingFrame, total: int, random_state: np.random.RandomState
    ) -> None:
        assert frame.groups is not None
        self.frame = frame
        self.groups = frame.groups
        self.random_state = random_state
        self.sizes = np.bincount(self.groups)
        required_counts = np.bincount(self.groups, frame.required)
        self.required = required_counts > 0
        self.strata, self.regions = np.zeros((2, len(self.sizes)), dtype=np.int64)
        self.strata[self.groups] = frame.stratum_codes
        self.regions[self.groups] = frame.regions
        # A group with only some required rows cannot be part of an earlier sample of groups.
        self.regions[self.required & (required_counts < self.sizes)] = 0
        self.total = max(total, int(self.sizes.min())) if frame.strata is None else total
        self.has_weight = np.bincount(self.groups, frame.sample_weight) > 0
        self.shares, self.probabilities, self.weights = self._compute_probabilities()

    def draw_groups(self) -> np.ndarray:
        """Return the mask of a systematic sample by group size, with about `total` rows."""
        order = self.random_state.permutation(len(self.sizes))
        order = order[np.argsort(self.sizes[order], kind="stable")]
        selected = self.required.copy()
        selected[order] |= draw_systematic_sample(
            self.probabilities[order], np.zeros_like(order), self.random_state
        )
        approach_total(self.sizes, selected, self.total, self._movable, self.random_state)
        return selected

    def balance_groups(self, selected: np.ndarray, sums: np.ndarray) -> None:
        """Swap groups until the weighted `sums` are near 0, and the strata near their shares."""
        sums = sums * (self.weights / np.average(self.weights, weights=selected + 1e-9))[:, None]
        unit_size = np.sqrt(np.mean(np.square(self.sizes, dtype=np.float64)))
        largest_sizes = np.zeros_like(self.shares)
        np.maximum.at(largest_sizes, self.strata, self.sizes * self._movable)
        is_exact = largest_sizes <= self.shares
        for weight in _SIZE_WEIGHTS:
            count_weights = np.append(np.where(is_exact, weight, _SIZE_WEIGHTS[0]), weight)
            self._swap_groups(selected, sums, self.shares, count_weights / unit_size)

        counts = self._count_rows(selected)
        exact_total = np.clip(
            self.total - counts[~is_exact].sum(),
            0,
            self._count_rows(self._movable | selected)[is_exact].sum(),
        )
        target_counts = counts.copy()
        target_counts[is_exact] = round_shares(
            compute_shares(self.shares[is_exact], exact_total), self.random_state.uniform()
        )
        stratum_groups = split_indices_by_class(self.strata)
        for stratum in np.flatnonzero(counts != target_counts):
            members = stratum_groups[stratum]
            in_stratum = selected[members]
            adjust_total(
                self.sizes[members],
                in_stratum,
                target_counts[stratum],
                self._movable[members],
                self.random_state,
            )
            selected[members] = in_stratum
        adjust_total(self.sizes, selected, self.total, ~self.required, self.random_state)
        count_weights = np.where(is_exact, _BINDING_WEIGHT, _SIZE_WEIGHTS[0] / unit_size)
        count_weights = np.append(count_weights, 10 * _BINDING_WEIGHT)
        self._swap_groups(selected, sums, self._count_rows(selected), count_weights)

    def enforce_bounds(self, selected: np.ndarray) -> None:
        """Select a group of each class, enforce the stratum bounds, and restore the total."""
        frame = self.frame
        locked = self.required.copy()
        if frame.covers_classes and frame.find_missing_classes(selected[self.groups]):
            coverage = ClassCoverage(frame, self.random_state)
            parts = np.where(selected, 0, 1)
            coverage.add_missing_classes(parts, part=0, n_parts=2)
            selected[:] = parts == 0
            locked |= coverage.find_cover(selected)
        if frame.strata is not None and frame.min_per_stratum:
            locked = self._find_minimum_groups(selected, locked)
            selected |= locked
        self._drop_excess(selected, locked)
        capacities = frame.max_per_stratum - self._count_rows(selected)
        movable = ~locked & self._movable & (selected | (self.sizes <= capacities[self.strata]))
        adjust_total(self.sizes, selected, self.total, movable, self.random_state)
        self._drop_excess(selected, locked)

    @property
    def _movable(self) -> np.ndarray:
        """A mask of the groups whose probability of being drawn is not negligible."""
        return self.probabilities > np.sqrt(ZERO_WEIGHT_PRIORITY)

    def _count_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return each stratum's number of rows in the groups of `mask`."""
        return np.bincount(self.strata, self.sizes * mask).astype(np.int64)

    def _compute_probabilities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the stratum shares, the groups' selection probabilities, and their weights."""
        frame, sizes, strata = self.frame, self.sizes, self.strata
        eligible = self.has_weight & (sizes <= min(self.total, frame.max_per_stratum))
        eligible_rows = self._count_rows(eligible)
        # With a share of at least its mean group size, a stratum expects one group or more.
        mean_sizes = eligible_rows / np.maximum(np.bincount(strata, eligible), 1)
        shares = compute_stratum_shares(
            replace(frame, required=self.required[self.groups], regions=self.regions[self.groups]),
            eligible_rows,
            self.total,
            preferred_min=mean_sizes if frame.min_per_stratum else 0,
        )
        priorities = np.where(eligible, sizes, ZERO_WEIGHT_PRIORITY)
        probabilities = compute_inclusion_probabilities(priorities, strata, shares, sizes) / sizes
        inclusion_probabilities = probabilities
        if self.required.any():
            probabilities, inclusion_probabilities = condition_on_required(
                probabilities,
                sizes=sizes,
                required=self.required,
                regions=self.regions,
                strata=strata,
                substrata=strata * (self.regions.max() + 1) + self.regions,
                stratum_totals=shares,
            )
        # A group of probability 0 is selected only to meet a bound or cover a rare class.
        is_possible = inclusion_probabilities > np.sqrt(ZERO_WEIGHT_PRIORITY)
        weights = 1 / np.where(is_possible, inclusion_probabilities, self.total / sizes.sum())
        return shares, probabilities, weights

    def _swap_groups(
        self,
        selected: np.ndarray,
        sums: np.ndarray,
        target_counts: np.ndarray,
        count_weights: np.ndarray,
    ) -> None:
        """Swap selected groups for others of similar size, updating the mask `selected` in place.

        The swaps bring the strata's row counts toward `target_counts`, and the selected groups'
        total of `sums`, the centred column sums of shape (n_groups, n_columns), toward 0.
        `count_weights` weights the row count of each stratum, and in its last entry the total.
        """
        n_groups = len(self.sizes)
        entries = self.sizes * count_weights[self.strata], self.strata, np.arange(n_groups + 1)
        stratum_rows = sparse.csr_array(entries, (n_groups, len(target_counts)))
        columns = sparse.csr_array(np.column_stack([self.sizes * count_weights[-1], sums]))
        values = sparse.hstack([stratum_rows, columns], format="csr")
        imbalance = selected @ values
        imbalance[: len(count_weights)] -= np.append(target_counts, self.total) * count_weights
        bands = (np.log(self.sizes) / np.log(_BAND_RATIO)).astype(np.int64)
        bands = bands * (self.regions.max() + 1) + self.regions
        order = np.flatnonzero(self._movable)
        order = order[np.argsort(bands[order], kind="stable")]
        swapped = selected[order]
        balance_sample(values[order], imbalance, swapped, bands[order], self.random_state)
        selected[order] = swapped

    def _find_minimum_groups(self, selected: np.ndarray, locked: np.ndarray) -> np.ndarray:
        """Return `locked` plus the groups that give each stratum `min_per_stratum` rows."""
        min_counts = compute_min_counts(self.frame)[self.strata]
        too_large = self.sizes > self.frame.max_per_stratum
        random_ranks = self.random_state.permutation(len(selected))
        # Random groups are added if the total allows that, and otherwise the smallest.
        for sort_keys in (
            (np.where(selected, self.sizes, random_ranks), ~selected),
            (self.sizes, ~selected),
            (self.sizes,),
        ):
            order = np.lexsort((*sort_keys, ~self.has_weight, too_large, ~locked, self.strata))
            minimum = locked | (self._count_preceding_rows(order, self.sizes) < min_counts)
            if self.sizes[minimum].sum() <= self.total:
                break
        return minimum

    def _drop_excess(self, selected: np.ndarray, locked: np.ndarray) -> None:
        """Drop random groups that are not `locked` from the strata above `max_per_stratum`."""
        max_count = self.frame.max_per_stratum
        if self._count_rows(selected).max() > max_count:
            order = np.lexsort((self.random_state.permutation(len(selected)), ~locked, self.strata))
            preceding_rows = self._count_preceding_rows(order, self.sizes * selected)
            selected &= self.required | (preceding_rows + self.sizes <= max_count)

    def _count_preceding_rows(self, order: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
        """Return the sum of `row_counts` before each group of a stratum, in `order`."""
        stratum_sums = np.bincount(self.strata, row_counts)
        preceding_rows = np.empty(len(order))
        preceding_rows[order] = row_counts[order].cumsum() - row_counts[order]
        return preceding_rows - (stratum_sums.cumsum() - stratum_sums)[self.strata]
