"""The time of `densel.study.benchmark` on one repeat of the 40 datasets."""

from timing import measure_cpu_seconds

from densel import ENN, StratifiedSampler
from densel.study import benchmark


def run_benchmark(sampler, size_parameter):
    result = benchmark(sampler, size_parameter=size_parameter)
    return result.summary, result.tests, result.plot()


if __name__ == "__main__":
    # Nearly all of the time goes to the classifiers, so it grows with the rows kept.
    for sampler, size_parameter in ((StratifiedSampler(), "size"), (ENN(), None)):
        print(f"{sampler}: {measure_cpu_seconds(run_benchmark, sampler, size_parameter):.0f} s")
