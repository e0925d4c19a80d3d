# The path patterns and input functions of sensitivity.smk.
from densel.study.experiments import sensitivity
from densel.study.protocol.catalog import is_large
from densel.study.protocol.methods import STUDY_METHODS

# The experiments read the published results, so they do not wait for this run's GAs.
PUBLISHED_DIR = os.path.relpath(ROOT / "results/published")
PAPER_DIR = os.path.relpath(ROOT / "data")
SENSITIVITY_DIR = f"{RESULTS_DIR}/sensitivity"
SENSITIVITY_STEM = "{experiment}/{method}/{settings_hash}f{fold}"
SENSITIVITY_PATTERN = f"{WORK_DIR}/sensitivity/{SENSITIVITY_STEM}.parquet"


def filter_experiment_datasets(experiment, datasets):
    """Return the large `datasets` for the mutation experiment, and the small ones otherwise."""
    return [name for name in datasets if is_large(name) == (experiment == "mutation")]


def list_experiment_methods(experiment):
    """Return the methods of `experiment` in this run. "sizes" includes custom sized samplers."""
    methods = [name for name in sensitivity.EXPERIMENTS[experiment] if name in PLAN.method_specs]
    if experiment == "sizes":
        methods += [
            name
            for name, spec in PLAN.method_specs.items()
            if spec.needs_reference and name not in STUDY_METHODS
        ]
    return methods


def list_experiment_outputs(wildcards):
    """Return the output files of the experiment's jobs, one per method and fold."""
    checkpoints.download.get()
    datasets = filter_experiment_datasets(wildcards.experiment, read_available_datasets())
    return [
        SENSITIVITY_PATTERN.format(
            experiment=wildcards.experiment,
            method=method,
            settings_hash=hash_settings(PLAN.method_specs[method], datasets, RUN_SETTINGS),
            fold=fold,
        )
        for method in list_experiment_methods(wildcards.experiment)
        for fold in range(int(config["sensitivity"][wildcards.experiment]))
    ]


def list_method_dependencies(wildcards):
    """Return the source dependencies of the family that contains `wildcards.method`."""
    for name, family in PLAN.families.items():
        if wildcards.method in family.specs:
            return list_sampler_dependencies(name, family.specs)


def list_published_selections(wildcards):
    """Return the published selections as an input of "wsvm", the only experiment to use them."""
    if wildcards.experiment == "wsvm":
        return [f"{PUBLISHED_DIR}/repeat-0/selections.parquet"]
    return []


ENABLED_EXPERIMENTS = [
    name
    for name, n_folds in config["sensitivity"].items()
    if int(n_folds)
    and list_experiment_methods(name)
    and filter_experiment_datasets(name, PLAN.catalog_datasets)
]
