rule compile_samplers:
    input:
        list_module_sources("study.steps.selection"),
        lambda wildcards: list_estimator_sources(FAMILIES[wildcards.family].specs),
    output:
        marker_path=f"{WORK_DIR}/compiled/samplers/{{family}}.parquet",
    log:
        f"{WORK_DIR}/logs/compile/{{family}}.log",
    params:
        step="steps.selection:compile_kernels",
        specs=lambda wildcards: FAMILIES[wildcards.family].specs,
    priority: 3
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule compile_tuning:
    input:
        list_module_sources("study.steps.tuning"),
    output:
        marker_path=f"{WORK_DIR}/compiled/tuning.parquet",
    log:
        f"{WORK_DIR}/logs/compile/tuning.log",
    params:
        step="steps.tuning:compile_kernels",
    priority: 4
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule tune:
    input:
        lambda wildcards: list_custom_dataset_paths(get_tuning_partitions()[wildcards.partition]),
        rules.compile_tuning.output,
    output:
        tuning_path=TUNING_PATTERN,
    log:
        f"{WORK_DIR}/logs/tune/{{partition}}/t{{tune_rows}}.log",
    params:
        step="steps.tuning:tune_svm",
        datasets=lambda wildcards: get_tuning_partitions()[wildcards.partition],
        tune_rows=lambda wildcards: int(wildcards.tune_rows),
    priority: 2
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule select:
    input:
        lambda wildcards: list_custom_dataset_paths(get_batch(wildcards).datasets),
        lambda wildcards: list_sampler_dependencies(
            get_batch(wildcards).family, get_batch(wildcards).specs
        ),
        tuning_paths=list_tuning_paths,
        reference_paths=list_reference_paths,
    output:
        selections_path=SELECTIONS_PATTERN,
    log:
        f"{WORK_DIR}/logs/select/{{batch}}/r{{repeat}}f{{fold}}.log",
    params:
        step="steps.selection:run_selection",
        datasets=lambda wildcards: get_batch(wildcards).datasets,
        specs=lambda wildcards: get_batch(wildcards).specs,
        settings=lambda wildcards: get_batch(wildcards).settings,
    priority: 1
    threads: 1
    resources:
        mem_mb=2000,
    message:
        "Selecting: {wildcards.batch}, repeat {wildcards.repeat}, fold {wildcards.fold}"
    run:
        run_step(log, wildcards, input, output, params)
