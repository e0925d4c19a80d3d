# The config, path patterns and input functions that the rules share.
import json
import os
from functools import cache
from pathlib import Path

import yaml
from snakemake.utils import update_config, validate

from densel.dependencies import find_source_files
from densel.study import outputs
from densel.study.datasets import is_stored
from densel.study.protocol.catalog import CATALOG
from densel.study.protocol.estimator_specs import find_source_file
from densel.study.protocol.methods import FAMILIES, SETTING_NAMES
from densel.study.protocol.plan import StudyPlan, find_reference_batches, hash_settings
from densel.study.steps.workers import JobError, run_job

ROOT = Path(workflow.basedir)


def run_step(log, wildcards, input, output, params):
    """Call `params.step` with the rule's named inputs, outputs and params as keyword arguments.

    Unnamed inputs are not passed; they only trigger reruns.
    """
    path_arguments = {
        name: str(paths) if isinstance(paths, str) else list(map(str, paths))
        for name, paths in (*input.items(), *output.items())
    }
    try:
        run_job(
            str(log[0]), wildcards=dict(wildcards.items()), **path_arguments, **dict(params.items())
        )
    except JobError as error:
        raise WorkflowError(str(error)) from None


def apply_protocol():
    """Fill the unset keys of `config` with the protocol's defaults, and validate it."""
    protocols = {path.stem: path for path in ROOT.glob("config/protocols/*.yaml")}
    if config["protocol"] not in protocols:
        raise WorkflowError(
            f"protocol must be one of {', '.join(sorted(protocols))}; got {config['protocol']!r}."
        )
    settings = yaml.safe_load(protocols[config["protocol"]].read_text(encoding="utf-8"))
    update_config(settings, config)
    config.update(settings)
    validate(config, str(ROOT / "workflow/schemas/config.schema.yaml"))


apply_protocol()
try:
    PLAN = StudyPlan(config)
except ValueError as error:
    raise WorkflowError(str(error)) from None

RUN_NAME = config.get("name", config["protocol"])
RESULTS_DIR = f"results/{RUN_NAME}"
FIGURES_DIR = f"figures/{RUN_NAME}"
# Shared by all protocols: each path encodes the settings that produced the file.
WORK_DIR = "results/work"
SELECTIONS_PATTERN = f"{WORK_DIR}/selections/{{batch}}/r{{repeat}}f{{fold}}.parquet"
PREDICTIONS_STEM = "{batch}/{classifier_group}/t{tune_rows}r{repeat}f{fold}"
PREDICTIONS_PATTERN = f"{WORK_DIR}/predictions/{PREDICTIONS_STEM}.parquet"
TUNING_PATTERN = f"{WORK_DIR}/tuning/{{partition}}/t{{tune_rows}}.parquet"
RUN_SETTINGS = {key: config[key] for key in SETTING_NAMES}
# Group name -> custom classifier specs. The paper's seven classifiers share one job, and each
# custom classifier has a separate one.
CLASSIFIER_GROUPS = {"seven": {}} | {
    f"{name}-{hash_settings(spec)}": {name: spec} for name, spec in PLAN.classifier_specs.items()
}


def list_local_files():
    """Return the names and sizes of the files in DENSEL_DATA.

    They are hashed into the inventory's path, so that adding a file reruns the download.
    """
    directory = os.environ.get("DENSEL_DATA")
    paths = Path(directory).expanduser().glob("*") if directory else []
    return sorted((path.name, path.stat().st_size) for path in paths if path.is_file())


INVENTORY_HASH = hash_settings(
    PLAN.catalog_datasets, config["origins_only"], config["require_all"], list_local_files()
)
INVENTORY_PATH = f"data/processed/inventory-{INVENTORY_HASH}.json"


wildcard_constraints:
    repeat=r"\d+",
    fold=r"\d+",
    tune_rows=r"\d+",
    batch=r"[^/]+",


def list_module_sources(*modules):
    """Return the source files of `modules` and of their transitive imports.

    Rules declare them as inputs, since Snakemake does not track imported modules.
    """
    return [os.path.relpath(path) for path in find_source_files(*modules)]


def list_estimator_sources(specs):
    """Return the files that define `specs`, with the transitive imports of densel's estimators."""
    densel_modules = []
    external_files = []
    for spec in specs.values():
        if not spec.source:
            continue
        if spec.source.startswith("densel.") and ":" in spec.source:
            densel_modules.append(spec.source.removeprefix("densel.").split(":")[0])
        else:
            external_files.append(os.path.relpath(find_source_file(spec.source)))
    return list_module_sources(*densel_modules) + external_files


def list_sampler_dependencies(family, specs):
    """Return the inputs that rerun `family` after a source change.

    The study's families depend on their sources through the rule that compiles them.
    """
    if family in FAMILIES:
        return expand(rules.compile_samplers.output, family=family)
    return list_module_sources("study.steps.selection") + list_estimator_sources(specs)


def read_available_datasets():
    """Return the catalog datasets that the download step could fetch."""
    return json.loads(Path(INVENTORY_PATH).read_text(encoding="utf-8"))["available"]


def update_redownload_trigger():
    """Log the inventory's corrupt or missing datasets, and return the log's path if it exists.

    The log is an input of the download rule, so appending to it reruns the download. The datasets
    cannot be that rule's outputs, since only the download determines which are available.
    """
    log_path = Path("data/processed/corrupt.log")
    if workflow.is_main_process and Path(INVENTORY_PATH).exists():
        for name in read_available_datasets():
            if not is_stored(name, CATALOG[name].fingerprint):
                with log_path.open("a", encoding="utf-8") as file:
                    print(name, file=file)
    return [str(log_path)] if log_path.exists() else []


@cache
def get_batches():
    """Return this run's batches by name."""
    return PLAN.make_batches(read_available_datasets())


@cache
def get_tuning_partitions():
    """Return the datasets of each tuning job by name. They match the WSVM batches."""
    partitions = PLAN.partition_datasets(read_available_datasets(), FAMILIES["wsvm"].n_partitions)
    return {f"{datasets[0]}-{hash_settings(datasets)}": datasets for datasets in partitions}


def list_custom_dataset_paths(datasets):
    """Return the paths of the custom `datasets`. The catalog pins the content of the others."""
    return [f"data/processed/{name}.npz" for name in datasets if name in config["own"]]


def get_batch(wildcards):
    return get_batches()[wildcards.batch]


def list_tuning_paths(wildcards):
    """Return the tuning files that the batch requires. Only WSVM batches require one."""
    batch = get_batch(wildcards)
    return [
        TUNING_PATTERN.format(partition=name, tune_rows=config["tune_rows"])
        for name, datasets in get_tuning_partitions().items()
        if batch.family == "wsvm" and datasets == batch.datasets
    ]


def list_reference_paths(wildcards):
    """Return the reference method's selection files that determine the batch's sizes."""
    return [
        SELECTIONS_PATTERN.format(batch=batch.name, repeat=wildcards.repeat, fold=wildcards.fold)
        for batch in find_reference_batches(get_batch(wildcards), get_batches().values())
    ]


def get_job_output_paths(wildcards):
    """Return the output files of all jobs, which depend on the datasets that are available."""
    checkpoints.download.get()
    # The download may have been rerun since these were cached.
    get_batches.cache_clear()
    get_tuning_partitions.cache_clear()
    tune_rows = config["tune_rows"]
    jobs = [
        {"batch": name, "repeat": repeat, "fold": fold}
        for name, batch in get_batches().items()
        for repeat, fold in PLAN.list_splits(batch.datasets[0])
    ]
    return {
        "selection_paths": [SELECTIONS_PATTERN.format(**job) for job in jobs],
        "prediction_paths": [
            PREDICTIONS_PATTERN.format(**job, classifier_group=group, tune_rows=tune_rows)
            for job in jobs
            for group in CLASSIFIER_GROUPS
        ],
        "tuning_paths": [
            TUNING_PATTERN.format(partition=name, tune_rows=tune_rows)
            for name in get_tuning_partitions()
        ],
    }


def mark_for_report(pattern, stems, category):
    """Return `pattern` formatted with each of `stems`, marked for `snakemake --report`."""
    options = {"caption": str(ROOT / "workflow/report/output.rst"), "category": category}
    return [report(pattern.format(stem), labels={"name": stem}, **options) for stem in stems]


def print_run_summary():
    """Print the output directories and the run summary, if the run wrote one."""
    summary_path = Path(RESULTS_DIR, "closing.txt")
    if summary_path.exists():
        print(f"The results are in {RESULTS_DIR} and {FIGURES_DIR}.")
        print(summary_path.read_text(encoding="utf-8"), end="")
