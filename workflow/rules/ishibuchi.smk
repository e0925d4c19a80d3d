from densel.study.experiments import ishibuchi

# Snakemake parses the values nested in --config as strings.
N_TRIALS = int(config["ishibuchi"]["trials"])
N_GENERATIONS = int(config["ishibuchi"]["generations"])
ISHIBUCHI_PATTERN = f"{WORK_DIR}/ishibuchi/{{dataset}}/t{{trials}}g{{generations}}.parquet"


rule compile_ishibuchi:
    input:
        list_module_sources("study.experiments.ishibuchi.trials"),
    output:
        marker_path=f"{WORK_DIR}/compiled/ishibuchi.parquet",
    log:
        f"{WORK_DIR}/logs/compile/ishibuchi.log",
    params:
        step="experiments.ishibuchi.trials:compile_kernels",
    priority: 2
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule ishibuchi_trials:
    input:
        rules.compile_ishibuchi.output,
    output:
        records_path=ISHIBUCHI_PATTERN,
    log:
        f"{WORK_DIR}/logs/ishibuchi/{{dataset}}/t{{trials}}g{{generations}}.log",
    params:
        step="experiments.ishibuchi.trials:run_trials",
        n_trials=lambda wildcards: int(wildcards.trials),
        n_generations=lambda wildcards: int(wildcards.generations),
        data_directory=Path(INVENTORY_PATH).parent,
    threads: 1
    resources:
        mem_mb=1000,
    message:
        "Selecting instances and features: {wildcards.dataset}"
    run:
        run_step(log, wildcards, input, output, params)


rule ishibuchi_collect:
    input:
        # The available real datasets are known only after the download checkpoint.
        records_paths=lambda wildcards: checkpoints.download.get()
        and [
            ISHIBUCHI_PATTERN.format(dataset=name, trials=N_TRIALS, generations=N_GENERATIONS)
            for name in ishibuchi.DATASETS
            if name in (*ishibuchi.GAUSSIAN_DATASETS, *read_available_datasets())
        ],
    output:
        f"{RESULTS_DIR}/ishibuchi/trials.parquet",
        expand(f"{RESULTS_DIR}/ishibuchi/{{stem}}.json", stem=["settings", "example"]),
    log:
        f"{RESULTS_DIR}/logs/ishibuchi_collect.log",
    params:
        step="experiments.ishibuchi.trials:collect_trials",
        n_generations=N_GENERATIONS,
        output_directory=lambda wildcards, output: Path(output[0]).parent,
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule ishibuchi_report:
    input:
        rules.ishibuchi_collect.output,
        list_module_sources("study.experiments.ishibuchi.report"),
    output:
        mark_for_report(
            f"{FIGURES_DIR}/ishibuchi/{{}}.png", ishibuchi.FIGURES, "Ishibuchi's figures"
        ),
        mark_for_report(
            f"{RESULTS_DIR}/ishibuchi/{{}}.csv", ishibuchi.TABLES, "Ishibuchi's tables"
        ),
        expand(f"{FIGURES_DIR}/ishibuchi/{{stem}}.pdf", stem=ishibuchi.FIGURES),
        expand(
            f"{RESULTS_DIR}/ishibuchi/{{stem}}.{{extension}}",
            stem=ishibuchi.TABLES,
            extension=["md", "tex"],
        ),
    log:
        f"{RESULTS_DIR}/logs/ishibuchi_report.log",
    params:
        step="experiments.ishibuchi.report:write_report",
        results_directory=lambda wildcards, input: Path(input[0]).parent,
        figures_directory=lambda wildcards, output: Path(output[0]).parent,
    threads: 1
    resources:
        mem_mb=1000,
    message:
        "Writing Ishibuchi's tables and figures"
    run:
        run_step(log, wildcards, input, output, params)


ISHIBUCHI_OUTPUTS = rules.ishibuchi_report.output if N_TRIALS else []
