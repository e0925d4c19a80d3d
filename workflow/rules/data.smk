# Run on the submit host, since a cluster's compute nodes often have no network access.
localrules:
    download,


checkpoint download:
    input:
        os.path.relpath(ROOT / "src/densel/study/protocol/catalog.toml"),
        update_redownload_trigger(),
    output:
        inventory_path=INVENTORY_PATH,
    log:
        f"{RESULTS_DIR}/logs/download.log",
    params:
        step="steps.inventory:download_datasets",
        datasets=PLAN.catalog_datasets,
        origins_only=config["origins_only"],
        require_all=config["require_all"],
    threads: 1
    resources:
        mem_mb=1000,
    run:
        run_step(log, wildcards, input, output, params)


rule import_table:
    input:
        list_module_sources("study.steps.custom_datasets"),
        path=lambda wildcards: config["own"][wildcards.name]["path"],
    output:
        "data/processed/{name}.npz",
    log:
        f"{WORK_DIR}/logs/import/{{name}}.log",
    wildcard_constraints:
        name="|".join(config["own"]) or "(?!)",
    params:
        step="steps.custom_datasets:import_table",
        target=lambda wildcards: str(config["own"][wildcards.name]["target"]),
    threads: 1
    resources:
        mem_mb=2000,
    run:
        run_step(log, wildcards, input, output, params)
