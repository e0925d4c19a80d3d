rule tables:
    input:
        rules.gather.output,
        list_module_sources("study.outputs.tables"),
    output:
        mark_for_report(f"{RESULTS_DIR}/{{}}.csv", outputs.TABLES, "Tables"),
        expand(
            f"{RESULTS_DIR}/{{stem}}.{{extension}}", stem=outputs.TABLES, extension=["md", "tex"]
        ),
    log:
        f"{RESULTS_DIR}/logs/tables.log",
    params:
        step="outputs.tables:write_tables",
        results_directory=lambda wildcards, output: Path(output[0]).parent,
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Writing the tables"
    run:
        run_step(log, wildcards, input, output, params)


rule figures:
    input:
        rules.gather.output,
        list_module_sources("study.outputs.figures"),
    output:
        mark_for_report(f"{FIGURES_DIR}/{{}}.png", outputs.FIGURES, "Figures"),
        expand(f"{FIGURES_DIR}/{{stem}}.pdf", stem=outputs.FIGURES),
    log:
        f"{RESULTS_DIR}/logs/figures.log",
    params:
        step="outputs.figures:write_figures",
        results_directory=lambda wildcards, input: Path(input[0]).parent,
        figures_directory=lambda wildcards, output: Path(output[0]).parent,
        data_directory=Path(INVENTORY_PATH).parent,
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Drawing the figures"
    run:
        run_step(log, wildcards, input, output, params)


rule run_summary:
    input:
        rules.gather.output,
        sorted(Path("results/published").glob("repeat-*/*.parquet")),
        list_module_sources("study.steps.run_summary"),
    output:
        summary_path=mark_for_report(f"{RESULTS_DIR}/{{}}.txt", ["closing"], "Agreement")[0],
    log:
        f"{RESULTS_DIR}/logs/closing.log",
    params:
        step="steps.run_summary:write_run_summary",
        results_directory=lambda wildcards, output: Path(output[0]).parent,
        published_directory=Path("results/published"),
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Comparing with the published results"
    run:
        run_step(log, wildcards, input, output, params)
