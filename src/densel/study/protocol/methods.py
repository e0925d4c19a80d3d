"""The study's methods, grouped into families that share code and therefore run together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from densel.registry import REGISTRY
from densel.study.protocol.estimator_specs import LARGE_REFERENCE_METHOD, EstimatorSpec

DENSITY_WEIGHTS = {f"F{percent}": percent / 100 for percent in range(50, 100, 5)}
"""Method name -> the `weight` parameter of DensityGA."""
LARGE_DATASET_METHODS = ("Full", LARGE_REFERENCE_METHOD)
GA_SETTING_NAMES = ("population_size", "n_generations")
SETTING_NAMES = (*GA_SETTING_NAMES, "tune_rows")
"""The config keys that results depend on."""


@dataclass(frozen=True)
class MethodFamily:
    """Methods that share code, and so run in the same jobs."""

    specs: Mapping[str, EstimatorSpec]
    n_partitions: int = 1
    """The number of jobs that a fold's datasets are divided among. More jobs repeat more imports,
    but an interrupted job loses less work."""

    @property
    def setting_names(self) -> tuple[str, ...]:
        """The config keys that its selections depend on, directly or via the reference method."""
        context_keys = {key for spec in self.specs.values() for key in spec.context_keys.values()}
        if "C" in context_keys:
            return SETTING_NAMES
        return GA_SETTING_NAMES if context_keys else ()


def make_registry_spec(name: str, *context_parameters: str, **parameters: Any) -> EstimatorSpec:
    """Return the spec of the registry's sampler `name`, with the fixed `parameters`.

    `context_parameters` are read from each fold's context. A sampler that takes a size gets the
    reference method's.
    """
    entry = REGISTRY[name]
    context_keys = {parameter: parameter for parameter in context_parameters}
    if entry.takes_size:
        context_keys["size"] = "n_rows"
    import_path = f"densel.{entry.module}:{entry.class_name}"
    return EstimatorSpec(import_path, {**entry.preset, **parameters}, context_keys)


_RANDOM_SPEC = make_registry_spec("random", task="classification")
FAMILIES = {
    "full": MethodFamily({"Full": EstimatorSpec()}),
    "density": MethodFamily(
        {
            name: make_registry_spec(
                "density-ga", *GA_SETTING_NAMES, weight=weight, density="paper"
            )
            for name, weight in DENSITY_WEIGHTS.items()
        },
        n_partitions=3,
    ),
    "wknn": MethodFamily({"WkNN": make_registry_spec("wknn", *GA_SETTING_NAMES, scale=False)}),
    "wsvm": MethodFamily(
        {"WSVM": make_registry_spec("wsvm", *GA_SETTING_NAMES, "C", "gamma", scale=False)},
        n_partitions=3,
    ),
    "classical": MethodFamily(
        {
            "CNN": make_registry_spec("cnn", scale=False),
            "ENN": make_registry_spec("enn", scale=False),
            "DROP3": make_registry_spec("drop3", variant="tovias", scale=False),
            "ICF": make_registry_spec("icf", variant="tovias", scale=False),
        }
    ),
    "newer": MethodFamily(
        {name: make_registry_spec(name.lower()) for name in ("LSSm", "LSBo", "LDIS", "FCNN")}
    ),
    "searches": MethodFamily(
        {"RMHC": make_registry_spec("rmhc"), "CHC": make_registry_spec("chc")}
    ),
    "random": MethodFamily(
        {
            "Random": _RANDOM_SPEC,
            "Matched": replace(_RANDOM_SPEC, context_keys={"size": "class_counts"}),
        }
    ),
    "greedy": MethodFamily({"Greedy": make_registry_spec("greedy", density="paper")}),
    "representative": MethodFamily(
        {"Representative": make_registry_spec("representative", task="classification")}
    ),
}
STUDY_METHODS = {name: spec for family in FAMILIES.values() for name, spec in family.specs.items()}


def get_method_sort_key(method: str) -> tuple[int, str]:
    """Return a key that sorts methods as in `STUDY_METHODS`, then custom methods by name."""
    names = list(STUDY_METHODS)
    rank = names.index(method) if method in names else len(names)
    return rank, method
