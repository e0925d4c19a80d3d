"""Construction and validation of the samplers that an evaluation compares."""

from typing import Any

from densel.base.sized_sampler import SizedSampler
from densel.evaluation.names import to_named_dict
from densel.registry import REGISTRY, make_sampler


def make_samplers(
    samplers: Any, task: str | None, weighted: bool, n_jobs: int | None
) -> dict[str, Any]:
    """Convert the `samplers` argument of `evaluate` to a dict of sampler objects, keyed by name.

    `weighted` and `n_jobs` configure the samplers that are specified by a string. Raise ValueError
    if a sampler does not support `task`, or has the name of a baseline.
    """
    named_samplers = to_named_dict("representative" if samplers is None else samplers, "samplers")
    for name, sampler in named_samplers.items():
        if isinstance(sampler, str) and sampler in REGISTRY:
            sampler = make_sampler(sampler, weighted=weighted, n_jobs=n_jobs)
            named_samplers[name] = sampler
        if not hasattr(sampler, "fit_resample"):
            raise ValueError(
                f"A sampler must have a fit_resample method or be one of {', '.join(REGISTRY)}; "
                f"got {sampler!r}."
            )
        is_builtin = type(sampler).__module__.startswith("densel.")
        if task != "classification" and is_builtin and not isinstance(sampler, SizedSampler):
            reason = "the target is continuous" if task else "there is no target"
            raise ValueError(f"{name} requires a classification target, but {reason}.")
        is_random_baseline = isinstance(sampler, REGISTRY["random"].load_class())
        if name in ("all", "constant") or (name == "random" and not is_random_baseline):
            raise ValueError(f"The sampler name {name!r} is reserved for a baseline.")
    return named_samplers


def has_size_parameter(sampler: Any) -> bool:
    """Return whether `sampler` has a scikit-learn parameter named `size`."""
    return hasattr(sampler, "get_params") and "size" in sampler.get_params()
