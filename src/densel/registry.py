"""The registry of samplers by method name. A sampler's module is imported on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

lazy from densel.base.sampler import BaseSampler


@dataclass(frozen=True)
class RegistryEntry:
    """What the command, the common tests and the study need to know about a method."""

    module: str
    """The module that defines the class, relative to `densel`."""
    class_name: str
    summary: str
    """A one-line description for the command's help."""
    takes_size: bool = False
    is_general_purpose: bool = False
    """Whether it is a `SizedSampler`, which streams, and takes weights, sparse X and any target."""
    preset: Mapping[str, Any] = field(default_factory=dict)
    """The constructor parameters that distinguish this entry from others of the same class."""

    def load_class(self) -> type[BaseSampler[Any]]:
        """Import and return the sampler class."""
        return getattr(import_module(f"densel.{self.module}"), self.class_name)


REGISTRY = {
    "representative": RegistryEntry(
        "representative.sampler",
        "RepresentativeSampler",
        "matches the table more closely than a random sample",
        takes_size=True,
        is_general_purpose=True,
    ),
    "random": RegistryEntry(
        "stratified.sampler",
        "StratifiedSampler",
        "a stratified random sample",
        takes_size=True,
        is_general_purpose=True,
    ),
    "greedy": RegistryEntry(
        "density.greedy",
        "DensityGreedy",
        "matches each feature's density, by a greedy search",
        takes_size=True,
    ),
    "density-ga": RegistryEntry(
        "density.ga", "DensityGA", "matches each feature's density, by a genetic algorithm"
    ),
    "wknn": RegistryEntry(
        "wrappers.ga", "WrapperGA", "a genetic algorithm around 3-NN", preset={"classifier": "knn"}
    ),
    "wsvm": RegistryEntry(
        "wrappers.ga",
        "WrapperGA",
        "a genetic algorithm around an SVM",
        preset={"classifier": "svm"},
    ),
    "cnn": RegistryEntry("neighbours.cnn", "CNN", "keeps the rows that 1-NN needs"),
    "enn": RegistryEntry(
        "neighbours.enn", "ENN", "drops the rows that their neighbours misclassify"
    ),
    "drop3": RegistryEntry(
        "neighbours.drop3", "DROP3", "drops noise, then the rows that their neighbours do not need"
    ),
    "icf": RegistryEntry("neighbours.icf", "ICF", "drops noise, then rows far from a class border"),
    "lssm": RegistryEntry("neighbours.lssm", "LSSm", "drops the rows that overlap another class"),
    "lsbo": RegistryEntry("neighbours.lsbo", "LSBo", "drops noise, then keeps the class borders"),
    "ldis": RegistryEntry("neighbours.ldis", "LDIS", "keeps the densest row of each neighbourhood"),
    "fcnn": RegistryEntry(
        "neighbours.fcnn", "FCNN", "keeps the rows that 1-NN needs, in any row order"
    ),
    "rmhc": RegistryEntry(
        "wrappers.rmhc", "RMHC", "swaps rows at random while 1-NN improves", takes_size=True
    ),
    "chc": RegistryEntry(
        "wrappers.chc", "CHC", "a genetic algorithm around 1-NN that keeps very few rows"
    ),
}
"""The entries, keyed by the value of `--method`."""
SIZED_METHODS = [name for name, entry in REGISTRY.items() if entry.takes_size]


def all_samplers() -> dict[str, type[BaseSampler[Any]]]:
    """Return every sampler class, keyed by its name.

    Returns
    -------
    dict of str to type
        The sampler classes. This imports all of their modules.

    See Also
    --------
    evaluate : Compare samplers on a table.

    Examples
    --------
    >>> import densel
    >>> densel.all_samplers()["CNN"]()
    CNN()
    """
    return {entry.class_name: entry.load_class() for entry in REGISTRY.values()}


def make_sampler(name: str, **params: Any) -> BaseSampler[Any]:
    """Return the sampler registered as `name`, ignoring `params` that are None or that it lacks."""
    if name not in REGISTRY:
        raise ValueError(f"The sampler must be one of {tuple(REGISTRY)}, not {name!r}.")
    entry = REGISTRY[name]
    sampler = entry.load_class()(**entry.preset)
    valid_params = sampler.get_params()
    return sampler.set_params(
        **{key: value for key, value in params.items() if key in valid_params and value is not None}
    )
