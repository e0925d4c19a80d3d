"""Expand the workflow's config into batches of jobs.

The Snakefile imports this module, so it must not import heavy libraries eagerly.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from densel.registry import REGISTRY
from densel.study.protocol.catalog import CATALOG, N_REPEATS, count_folds, count_repeats, is_large
from densel.study.protocol.estimator_specs import REFERENCE_METHOD, EstimatorSpec, import_object
from densel.study.protocol.methods import (
    FAMILIES,
    LARGE_DATASET_METHODS,
    STUDY_METHODS,
    MethodFamily,
    make_registry_spec,
)
lazy from densel.evaluation.classifiers import CLASSIFIERS


def hash_settings(*values: Any) -> str:
    """Return a short hash of `values` for file names, so that protocols share identical jobs."""
    return hashlib.sha256(json.dumps(values, default=_serialize_spec).encode()).hexdigest()[:10]


def _serialize_spec(spec: EstimatorSpec) -> dict[str, Any]:
    """Return `spec` as a dict. Changing a key would change the file names in results/work."""
    return {
        "source": spec.source,
        "parameters": spec.parameters,
        "takes": spec.context_keys,
        "scaled": spec.scaled,
    }


@dataclass(frozen=True)
class Batch:
    """A family's methods on a group of datasets, run as one job per fold."""

    family: str
    specs: dict[str, EstimatorSpec]
    datasets: tuple[str, ...]
    settings: dict[str, int]

    @cached_property
    def name(self) -> str:
        """The batch's directory name in results/work."""
        settings_hash = hash_settings(self.specs, self.datasets, self.settings)
        return f"{self.family}-{self.datasets[0]}-{settings_hash}"


class StudyPlan:
    """The datasets, methods, classifiers, repeats and folds that `config` requests."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config
        self.custom_datasets = config["own"]
        if conflicts := set(self.custom_datasets) & set(CATALOG):
            raise ValueError(
                f"own: {min(conflicts)!r} is a dataset of the study; choose another name."
            )
        datasets = resolve_choices(
            "datasets", config["datasets"], [*CATALOG, *self.custom_datasets]
        )
        self.catalog_datasets = [name for name in datasets if name in CATALOG]
        self.classifier_specs = _parse_custom_specs(config, "classifiers", default_scaled=True)
        self.families = _build_families(config)
        self.method_specs = {
            name: spec for family in self.families.values() for name, spec in family.specs.items()
        }
        self.repeats = resolve_choices("repeats", config["repeats"], range(N_REPEATS))
        self.folds = resolve_choices("folds", config["folds"], range(10))
        if not any(self.list_splits(name) for name in [*datasets, *self.custom_datasets]):
            raise ValueError(
                f"No requested dataset has repeats={self.repeats} and folds={self.folds}. The "
                "small datasets have folds 0-4, and the large ones have folds 0-9 in repeat 0."
            )

    def list_splits(self, dataset: str) -> list[tuple[int, int]]:
        """Return the (repeat, fold) pairs to run on `dataset`."""
        repeats = [repeat for repeat in self.repeats if repeat < count_repeats(dataset)]
        folds = [fold for fold in self.folds if fold < count_folds(dataset)]
        return [(repeat, fold) for repeat in repeats for fold in folds]

    def make_batches(self, available_datasets: Iterable[str]) -> dict[str, Batch]:
        """Return the batches by name, for the custom datasets and `available_datasets`."""
        datasets = [name for name in available_datasets if self.list_splits(name)]
        large_datasets = tuple(filter(is_large, datasets))
        batches = []
        for name, family in self.families.items():
            specs = dict(family.specs)
            if not specs:
                continue
            settings = {key: self.config[key] for key in family.setting_names}
            for partition in self.partition_datasets(datasets, family.n_partitions):
                batches.append(Batch(name, specs, partition, settings))
            large_specs = {key: specs[key] for key in LARGE_DATASET_METHODS if key in specs}
            if large_specs and large_datasets:
                batches.append(Batch(name, large_specs, large_datasets, settings))
        return {batch.name: batch for batch in batches}

    def partition_datasets(self, datasets: list[str], n_partitions: int) -> list[tuple[str, ...]]:
        """Divide the small `datasets` into at most `n_partitions` groups, in catalog order.

        The boundaries balance the row counts of the whole catalog. Each custom dataset is
        appended as a further group.
        """
        small_entries = [entry for entry in CATALOG.values() if not entry.large]
        cumulative_rows = list(accumulate(entry.n for entry in small_entries))
        partitions: list[list[str]] = [[] for _ in range(n_partitions)]
        for entry, end in zip(small_entries, cumulative_rows, strict=True):
            if entry.name in datasets:
                partitions[(end - 1) * n_partitions // cumulative_rows[-1]].append(entry.name)
        catalog_partitions = [tuple(partition) for partition in partitions if partition]
        return catalog_partitions + [(name,) for name in self.custom_datasets]


def find_reference_batches(batch: Batch, candidates: Iterable[Batch]) -> list[Batch]:
    """Return the `candidates` whose reference selections determine the sizes in `batch`."""
    if not any(spec.needs_reference for spec in batch.specs.values()):
        return []
    return [
        candidate
        for candidate in candidates
        if REFERENCE_METHOD in candidate.specs and set(candidate.datasets) & set(batch.datasets)
    ]


def resolve_choices(parameter: str, value: Any, options: Iterable[Any]) -> list[Any]:
    """Return the `options` that `value` names ("all", one or several), in the order of `options`.

    Raise ValueError, naming `parameter`, if `value` includes an invalid option.
    """
    options = list(options)
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    values = value if is_collection else [value]
    # Compared as strings, since Snakemake's --config parses the numbers in a list as strings.
    requested_names = list(map(str, values))
    valid_names = list(map(str, options))
    if requested_names == ["all"]:
        return options
    for name in requested_names:
        if name not in valid_names:
            raise ValueError(
                f"{parameter}: invalid value {name!r}. Choose from {', '.join(valid_names)}."
            )
    return [option for option in options if str(option) in requested_names]


def _build_families(config: Mapping[str, Any]) -> dict[str, MethodFamily]:
    """Return `FAMILIES` restricted to the required methods, plus one family per custom sampler."""
    custom_specs = _parse_custom_specs(config, "samplers", default_scaled=False)
    if config["methods"] == "all":
        methods = list(STUDY_METHODS)
    else:
        options = [*STUDY_METHODS, *REGISTRY, *custom_specs]
        methods = resolve_choices("methods", config["methods"], options)
    registry_specs = {name: make_registry_spec(name) for name in methods if name in REGISTRY}
    custom_specs = registry_specs | custom_specs
    study_specs = [STUDY_METHODS[name] for name in methods if name in STUDY_METHODS]
    required_methods = {"Full", *methods}
    if any(spec.needs_reference for spec in [*custom_specs.values(), *study_specs]):
        required_methods.add(REFERENCE_METHOD)
    families = {}
    for family_name, family in FAMILIES.items():
        specs = {name: spec for name, spec in family.specs.items() if name in required_methods}
        families[family_name] = replace(family, specs=specs)
    for name, spec in custom_specs.items():
        families[f"own-{name}"] = MethodFamily({name: spec})
    return families


def _parse_custom_specs(
    config: Mapping[str, Any], section: str, *, default_scaled: bool
) -> dict[str, EstimatorSpec]:
    """Return the specs in `config[section]`, where `section` is "samplers" or "classifiers"."""
    specs = {}
    for name, fields in config.get(section, {}).items():
        if name in (*STUDY_METHODS, *CLASSIFIERS, "acc", "balanced_acc", "rr", "hdc", "e"):
            raise ValueError(f"{section}: the study already uses {name!r}; choose another name.")
        import_object(fields["path"])  # Fail before any job starts.
        context_keys = {fields["size_parameter"]: "n_rows"} if "size_parameter" in fields else {}
        specs[name] = EstimatorSpec(
            source=fields["path"],
            parameters=fields.get("parameters", {}),
            context_keys=context_keys,
            scaled=fields.get("scaled", default_scaled),
        )
    return specs
