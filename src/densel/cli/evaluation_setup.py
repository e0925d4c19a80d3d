"""Conversion of the command's options to arguments of `evaluate` and `smallest_size`."""

import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from densel.cli.loading import EvaluationData
from densel.cli.options import ReduceOptions, SamplingOptions
from densel.preprocessing.target import resolve_task
from densel.registry import make_sampler


def load_models(names: Sequence[str] | None) -> dict[str, Any] | None:
    """Map each of the --models `names` to itself, or to its estimator if it is module:name."""
    if names is None:
        return None
    return {name: _import_model(name) if ":" in name else name for name in names}


def build_evaluation_params(data: EvaluationData, options: SamplingOptions) -> dict[str, Any]:
    """Return the keyword arguments that `evaluate` and `smallest_size` share."""
    return {
        "X": data.X,
        "y": data.y,
        "scoring": options.metrics,
        "groups": data.groups,
        "whole_groups": isinstance(options, ReduceOptions) and data.groups is not None,
        "times": data.times,
        "time_format": options.time_format,
        "sample_weight": data.sample_weight,
        "strata": data.strata,
        "task": resolve_task(data.y, options.task) or "auto",
        "weighted": options.is_weighted,
        "n_jobs": options.n_jobs,
        "random_state": options.seed,
    }


def build_evaluated_samplers(methods: Sequence[str], options: SamplingOptions) -> dict[str, Any]:
    """Return unseeded samplers for `methods`, and one that configures the random baseline."""
    return {
        method: make_sampler(
            method,
            balance=options.balance,
            weighted=options.is_weighted,
            n_jobs=options.n_jobs,
            min_per_stratum=options.effective_min_per_stratum,
            max_per_stratum=options.max_per_stratum,
        )
        for method in [*methods, "random"]
    }


def _import_model(reference: str) -> Any:
    """Return the estimator at the module:name `reference`, calling it if it is a factory."""
    sys.path.insert(0, "")  # Search the working directory, as `python -m` does.
    try:
        model = pkgutil.resolve_name(reference)
        if isinstance(model, type) or (callable(model) and not hasattr(model, "fit")):
            model = model()
    except Exception as error:
        raise ValueError(
            f"--models cannot load {reference}: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove("")
    if not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise ValueError(
            f"--models requires an estimator with fit and predict methods; got {reference}, of "
            f"type {type(model).__name__}."
        )
    return model
