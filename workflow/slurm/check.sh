#!/usr/bin/env bash
# Run the smoke protocol locally and on a one-node Slurm, each in an empty directory, and compare.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
runs_directory=$(mktemp -d)
smoke_arguments=(--snakefile "$root/Snakefile" --config protocol=smoke)
for executor in local slurm; do
    mkdir "$runs_directory/$executor"
    cp -r "$root/config" "$runs_directory/$executor"
done

(cd "$runs_directory/local" && snakemake --cores 2 "${smoke_arguments[@]}")
(cd "$runs_directory/slurm" && "$root/workflow/slurm/one-node.sh" snakemake --workflow-profile slurm \
    --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 1 "${smoke_arguments[@]}")

for file in "$runs_directory"/local/results/smoke/{scores.parquet,tuning.parquet,*.csv}; do
    case $file in */times.csv | */leaderboard.csv) continue ;; esac # These contain timings.
    cmp "$file" "${file/\/local\/results//slurm/results}"
done
rm -rf "$runs_directory"
echo "Slurm's results equal the local run's."
