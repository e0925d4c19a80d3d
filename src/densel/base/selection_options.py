"""The parameters of a selection with an exact size, independent of scikit-learn."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from densel.base.fit_params import FitParams
from densel.base.sizes import Size, compute_subset_size
from densel.messages import select_wording
from densel.preprocessing.target import Task


@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """The parameters that all sized samplers share. The defaults are `StratifiedSampler`'s."""

    size: Size = 0.1
    task: Task = "auto"
    balance: bool = False
    min_per_stratum: int | None = None
    max_per_stratum: int | None = None
    weighted: bool = False
    random_state: Any = None
    read_features: bool = False
    """If False, `X` may hold anything, and the encoded tables have no feature columns."""
    use_weights: bool = True
    """If False, the caller discards the weights, so required rows are not tested for typicality."""
    sampler_name: str = "StratifiedSampler"
    """The name in warnings."""

    @property
    def has_per_class_size(self) -> bool:
        """Whether the user set each class's count, and not only the total."""
        return self.balance or isinstance(self.size, Mapping)

    @property
    def has_stratum_bounds(self) -> bool:
        return self.min_per_stratum is not None or self.max_per_stratum is not None

    def compute_subset_size(self, n_rows: int) -> float:
        """Return the number of rows to select out of `n_rows`, or infinity if it is per class."""
        return compute_subset_size(self.size, self.balance, n_rows)

    def check_compatible(self, fit_params: FitParams) -> None:
        """Raise ValueError if these options cannot be combined with `fit_params`."""
        if self.has_per_class_size:
            conflict = self._find_per_class_conflict(fit_params)
            if conflict is not None:
                raise ValueError(
                    select_wording(
                        f"{conflict} cannot be combined with balance=True or a per-class size; "
                        f"got balance={self.balance}, size={self.size!r}.",
                        f"{conflict} cannot be combined with --balance or a per-class --size.",
                    )
                )
        if self.weighted and fit_params.groups is not None:
            conflict = select_wording(
                "weighted=True cannot be combined with groups",
                "--weights cannot be combined with --group",
            )
            raise ValueError(
                f"{conflict}: it oversamples individual hard rows, but groups are selected whole."
            )

    def _find_per_class_conflict(self, fit_params: FitParams) -> str | None:
        """Return the name of the first parameter that also constrains the class counts, if any."""
        if self.has_stratum_bounds:
            return select_wording(
                "min_per_stratum and max_per_stratum", "--min-per-stratum and --max-per-stratum"
            )
        if fit_params.strata is not None:
            return select_wording("strata", "--strata")
        if fit_params.groups is not None:
            return select_wording("groups", "--group")
        if fit_params.extra_targets:
            return "Multiple targets"
        return None
