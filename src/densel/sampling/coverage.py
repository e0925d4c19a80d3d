"""Add to a sample, or to a part of a split, the classes that proportional allocation omitted."""

from functools import cached_property

import numpy as np
from scipy import sparse

from densel.sampling.frame import SamplingFrame

_INITIAL_SEARCH_RADIUS = 256
_MAX_INCOMING_CANDIDATES = 8


class ClassCoverage:
    """The class memberships of units, which are groups if `frame` has groups and otherwise rows.

    Class indices run consecutively over all targets. An extra class contains every unit, so a part
    that covers all classes is not empty. `parts` always holds each unit's part, shape (n_units,).
    """

    def __init__(self, frame: SamplingFrame, random_state: np.random.RandomState) -> None:
        self._random_state = random_state
        row_count = len(frame.labels)
        units = np.arange(row_count) if frame.groups is None else frame.groups
        columns = [*frame.class_columns, np.zeros_like(units)]
        starts = np.cumsum([0, *(column.max() + 1 for column in columns)])
        classes = np.concatenate([c + start for c, start in zip(columns, starts, strict=False)])
        entries = np.ones(len(classes), dtype=bool), (np.tile(units, len(columns)), classes)
        self._memberships = sparse.csr_array(entries).astype(np.int32)
        self._members = self._memberships.tocsc()
        self.sizes = np.bincount(units)
        self._strata = np.zeros_like(self.sizes)
        self._strata[units] = frame.stratum_codes
        self._required = np.bincount(units, frame.required) > 0
        self._has_weight = np.bincount(units, frame.sample_weight) > 0

    def count_units(self, parts: np.ndarray, n_parts: int) -> np.ndarray:
        """Return the number of units with each class, as an array of shape (n_parts, n_classes)."""
        return np.array([(parts == part) @ self._memberships for part in range(n_parts)])

    def find_cover(self, selected: np.ndarray) -> np.ndarray:
        """Return a mask of the largest selected unit of each class."""
        scores = sparse.diags_array(self.sizes * selected, dtype=None) @ self._memberships
        cover = np.zeros_like(selected)
        cover[scores.argmax(axis=0)] = True
        return cover & selected

    def add_missing_classes(
        self,
        parts: np.ndarray,
        part: int,
        n_parts: int,
        *,
        within_strata: bool = False,
        may_grow: bool = False,
    ) -> None:
        """Exchange units, in place, so that `part` gets a unit of each class that it lacks.

        Only part 0 may take another part's last unit of a class. With `within_strata`, exchanged
        units are of one stratum. With `may_grow`, a unit is added even if none can be removed.
        """
        counts = self.count_units(parts, n_parts)
        part_size = self.sizes[parts == part].sum()
        missing_classes = np.flatnonzero(counts[part] == 0)
        rarest_first = np.argsort(counts.sum(axis=0)[missing_classes], kind="stable")
        for class_index in missing_classes[rarest_first]:
            if counts[part, class_index]:
                continue
            for incoming in self._rank_incoming(class_index, parts, part, counts, part_size):
                source = parts[incoming]
                self._move_unit(incoming, part, parts, counts)
                outgoing = self._find_outgoing(incoming, parts, counts[part], within_strata)
                if outgoing is not None:
                    self._move_unit(outgoing, source, parts, counts)
                if outgoing is not None or may_grow:
                    break
                self._move_unit(incoming, source, parts, counts)

    def _move_unit(self, unit: int, part: int, parts: np.ndarray, counts: np.ndarray) -> None:
        """Assign `unit` to `part`, and update the class `counts` of both parts in place."""
        start, stop = self._memberships.indptr[unit : unit + 2]
        classes = self._memberships.indices[start:stop]
        counts[parts[unit], classes] -= 1
        counts[part, classes] += 1
        parts[unit] = part

    def _rank_incoming(
        self, class_index: int, parts: np.ndarray, part: int, counts: np.ndarray, part_size: int
    ) -> np.ndarray:
        """Return the best candidates of class `class_index` to move to `part`, in rank order."""
        start, stop = self._members.indptr[class_index : class_index + 2]
        units = self._random_state.permutation(self._members.indices[start:stop])
        last_unit_counts = self._memberships[units] @ (counts == 1).T
        removes_class = last_unit_counts[np.arange(len(units)), parts[units]] > 0
        excess_sizes = np.maximum(self.sizes[units] - part_size, 0)
        order = np.lexsort((excess_sizes, removes_class, ~self._has_weight[units]))
        if part:
            order = order[~removes_class[order]]
        return units[order[:_MAX_INCOMING_CANDIDATES]]

    def _find_outgoing(
        self, incoming: int, parts: np.ndarray, class_counts: np.ndarray, within_strata: bool
    ) -> int | None:
        """Return the unit in the part of `incoming` that is closest to it in stratum and size.

        Required units and the part's last unit of any class are excluded. Return None if no unit
        qualifies.
        """
        position = self._positions[incoming]
        radius = _INITIAL_SEARCH_RADIUS
        while True:
            units = self._order[max(position - radius, 0) : position + radius]
            units = units[(parts[units] == parts[incoming]) & ~self._required[units]]
            units = units[self._memberships[units] @ (class_counts == 1) == 0]
            is_other_stratum = self._strata[units] != self._strata[incoming]
            size_gaps = np.abs(self.sizes[units] - self.sizes[incoming])
            order = np.lexsort((size_gaps, is_other_stratum))
            if len(units) and not (within_strata and is_other_stratum[order[0]]):
                return int(units[order[0]])
            if radius > len(parts):
                return None
            radius *= 16

    @cached_property
    def _order(self) -> np.ndarray:
        """The units sorted by stratum and size, with ties in random order."""
        order = self._random_state.permutation(len(self.sizes))
        return order[np.lexsort((self.sizes[order], self._strata[order]))]

    @cached_property
    def _positions(self) -> np.ndarray:
        """Each unit's index in `_order`."""
        return np.argsort(self._order)
