"""DensityGreedy against DensityGA on the 42 whole datasets: fitness and processor time."""

import pandas as pd
from timing import measure_cpu_seconds

from densel import DensityGA, DensityGreedy
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import fetch_all
from densel.study.protocol.catalog import CATALOG

WEIGHTS = (0.5, 0.65, 0.95)


def compare_samplers(names):
    for name in names:
        data = load(name)
        for weight in WEIGHTS:
            greedy, ga = DensityGreedy(weight=weight), DensityGA(weight=weight, random_state=1)
            yield {
                "dataset": name,
                "weight": weight,
                "greedy, s": measure_cpu_seconds(greedy.fit, data.features, data.labels),
                "GA, s": measure_cpu_seconds(ga.fit, data.features, data.labels),
                "fitness / GA's": greedy.fitness_ / ga.fitness_,
            }


def main():
    missing = fetch_all(CATALOG, PROCESSED_DIRECTORY)
    list(compare_samplers(["iris"]))  # Compiles.
    results = pd.DataFrame(compare_samplers(name for name in CATALOG if name not in missing))
    ratios = results.pivot(index="dataset", columns="weight", values="fitness / GA's")
    summary = ratios.agg(["mean", "max"]).T.add_suffix(" fitness / GA's")
    summary["worst on"] = ratios.idxmax()
    summary["on MGT"] = ratios.loc["magic"]
    summary = summary.join(results.groupby("weight")[["greedy, s", "GA, s"]].sum())
    summary["times faster"] = summary["GA, s"] / summary["greedy, s"]
    print(summary.to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main()
