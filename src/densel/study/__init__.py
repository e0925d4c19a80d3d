"""The replication study, which also serves as a benchmark for other samplers."""

# Lazy, since every Snakemake process imports this package.
lazy from densel.study.publishing.benchmark import benchmark
lazy from densel.study.publishing.fold_exchange import export_folds
lazy from densel.study.publishing.published_results import published_fold, published_results

__all__ = ["benchmark", "export_folds", "published_fold", "published_results"]
