"""The replication study. docs/workflow.md lists the settings."""

from snakemake.utils import min_version

min_version("9.0")


configfile: "config/config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/selection.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/outputs.smk"
include: "workflow/rules/ishibuchi.smk"
include: "workflow/rules/sensitivity.smk"


rule all:
    default_target: True
    input:
        rules.tables.output,
        rules.figures.output,
        rules.run_summary.output,
        ISHIBUCHI_OUTPUTS,
        rules.sensitivity.input,


onsuccess:
    print_run_summary()
