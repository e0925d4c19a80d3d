# snakemake --workflow-profile slurm --config protocol=paper
executor: slurm
jobs: 100
scheduler: greedy
rerun-incomplete: true
latency-wait: 60
# sacct needs an accounting database, which not every cluster has.
slurm-status-command: squeue
default-resources:
  runtime: 60
  # slurm_partition: compute
  # slurm_account: project
