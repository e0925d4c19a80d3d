# The default scheduler solves an integer program, which takes longer than many of these jobs.
scheduler: greedy
rerun-incomplete: true
# Rules submit their jobs to a shared worker pool. Without this, each starts a Snakemake process.
force-use-threads: true
# Each finished job leaves a timer that wakes the scheduler once per timespan (default: 1 s).
max-jobs-per-timespan: 500/5s
