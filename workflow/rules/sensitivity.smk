include: "experiments.smk"


wildcard_constraints:
    experiment="|".join(sensitivity.EXPERIMENTS),
    settings_hash="[0-9a-f]{10}",


rule sensitivity_part:
    input:
        list_method_dependencies,
        rules.compile_classifiers.output,
        list_module_sources("study.experiments.sensitivity.runs"),
        f"{PAPER_DIR}/reported.toml",
        list_published_selections,
    output:
        records_path=SENSITIVITY_PATTERN,
    log:
        f"{WORK_DIR}/logs/sensitivity/{SENSITIVITY_STEM}.log",
    params:
        step="experiments.sensitivity.runs:run_experiment",
        spec=lambda wildcards: PLAN.method_specs[wildcards.method],
        datasets=lambda wildcards: filter_experiment_datasets(
            wildcards.experiment, read_available_datasets()
        ),
        settings=RUN_SETTINGS,
        published_directory=Path(PUBLISHED_DIR),
        paper_directory=Path(PAPER_DIR),
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Varying {wildcards.method}: {wildcards.experiment}, fold {wildcards.fold}"
    run:
        run_step(log, wildcards, input, output, params)


rule sensitivity_collect:
    input:
        records_paths=list_experiment_outputs,
    output:
        results_path=f"{SENSITIVITY_DIR}/{{experiment}}.parquet",
        metadata_path=f"{SENSITIVITY_DIR}/{{experiment}}.json",
    log:
        f"{RESULTS_DIR}/logs/sensitivity/{{experiment}}.log",
    params:
        step="experiments.sensitivity.runs:collect_experiment",
        settings=RUN_SETTINGS,
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule sensitivity_table:
    input:
        rules.sensitivity_collect.output,
        list_module_sources("study.experiments.sensitivity.report"),
    output:
        mark_for_report(f"{SENSITIVITY_DIR}/{{}}.csv", ["{experiment}"], "Sensitivity tables"),
        multiext(f"{SENSITIVITY_DIR}/{{experiment}}", ".md", ".tex"),
    log:
        f"{RESULTS_DIR}/logs/sensitivity/{{experiment}}-table.log",
    params:
        step="experiments.sensitivity.report:write_table",
        directory=lambda wildcards, input: Path(input[0]).parent,
        paper_directory=Path(PAPER_DIR),
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule sensitivity_figure:
    input:
        rules.sensitivity_collect.output,
        list_module_sources("study.experiments.sensitivity.report"),
    output:
        mark_for_report(
            f"{FIGURES_DIR}/sensitivity/{{}}.png", ["{experiment}"], "Sensitivity figures"
        ),
        f"{FIGURES_DIR}/sensitivity/{{experiment}}.pdf",
    log:
        f"{RESULTS_DIR}/logs/sensitivity/{{experiment}}-figure.log",
    params:
        step="experiments.sensitivity.report:write_figure",
        directory=lambda wildcards, input: Path(input[0]).parent,
        figures_directory=lambda wildcards, output: Path(output[0]).parent,
        paper_directory=Path(PAPER_DIR),
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule sensitivity:
    input:
        expand(f"{SENSITIVITY_DIR}/{{name}}.csv", name=ENABLED_EXPERIMENTS),
        [
            f"{FIGURES_DIR}/sensitivity/{name}.png"
            for name in sensitivity.FIGURES
            if name in ENABLED_EXPERIMENTS
        ],
