rule compile_classifiers:
    input:
        list_module_sources("study.steps.prediction"),
        rules.compile_tuning.output,
    output:
        marker_path=f"{WORK_DIR}/compiled/classifiers.parquet",
    log:
        f"{WORK_DIR}/logs/compile/classifiers.log",
    params:
        step="steps.prediction:compile_kernels",
    priority: 2
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule predict:
    input:
        rules.compile_classifiers.output,
        lambda wildcards: list_estimator_sources(CLASSIFIER_GROUPS[wildcards.classifier_group]),
        selections_path=SELECTIONS_PATTERN,
    output:
        predictions_path=PREDICTIONS_PATTERN,
    log:
        f"{WORK_DIR}/logs/predict/{PREDICTIONS_STEM}.log",
    params:
        step="steps.prediction:evaluate_selection_file",
        custom_classifiers=lambda wildcards: CLASSIFIER_GROUPS[wildcards.classifier_group],
        tune_rows=lambda wildcards: int(wildcards.tune_rows),
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Classifying: {wildcards.batch}, repeat {wildcards.repeat}, fold {wildcards.fold}"
    run:
        run_step(log, wildcards, input, output, params)


rule gather:
    input:
        list_module_sources("study.steps.scoring"),
        unpack(get_job_output_paths),
        inventory_path=INVENTORY_PATH,
    output:
        expand(
            f"{RESULTS_DIR}/{{stem}}.parquet", stem=["scores", "selections", "answers", "tuning"]
        ),
        metadata_path=f"{RESULTS_DIR}/run.json",
    log:
        f"{RESULTS_DIR}/logs/gather.log",
    params:
        step="steps.scoring:write_results_directory",
        protocol=config["protocol"],
        settings=RUN_SETTINGS,
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Gathering the scores"
    run:
        run_step(log, wildcards, input, output, params)
