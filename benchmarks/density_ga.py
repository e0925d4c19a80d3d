"""A whole DensityGA run, against the same evaluations as NumPy matrix products, and pymoo."""

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.operators.crossover.pntx import TwoPointCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.sampling.rnd import BinaryRandomSampling
from pymoo.optimize import minimize
from scipy.stats import gmean, norm
from tabulate import tabulate
from timing import load_first_folds, measure_cpu_seconds

from densel import DensityGA
from densel.density.estimate import CELL_WIDTHS, GRID, ClassDensities
from densel.sampling.stratification import split_indices_by_class
from densel.study.protocol.catalog import CATALOG

POPULATION, GENERATIONS, WEIGHT = 100, 2000, 0.65
# The peers cost the same in every generation, so a few are timed and scaled up.
TIMED_GENERATIONS = 10
MEDIUM_DATASETS = [name for name, entry in CATALOG.items() if 500 <= entry.n <= 5000]
OTHER_DATASETS = ["iris", "banana", "movement_libras", "magic", "letter"]


def make_matrix_fitness(X, y):
    """Return a function for Eq. 11 on a whole population, with one matrix product per class."""
    densities = ClassDensities(X, y, density="paper")
    classes = []
    for rows, widths, masses in zip(
        split_indices_by_class(y), densities.widths, densities.masses, strict=True
    ):
        kernels = norm.pdf(GRID, X[rows, :, None], widths[:, None]) * CELL_WIDTHS
        classes.append((rows, kernels.reshape(len(rows), -1), np.sqrt(masses)))

    def compute_fitness(genomes):
        distances = 0
        for rows, kernels, roots in classes:
            row_weights = genomes[:, rows].astype(float)
            row_weights /= np.maximum(row_weights.sum(axis=1, keepdims=True), 1)
            differences = np.sqrt(row_weights @ kernels).reshape(-1, *roots.shape) - roots
            distances += np.sqrt(0.5 * np.einsum("pfg,pfg->pf", differences, differences)).mean(
                axis=1
            )
        return WEIGHT * distances / len(classes) + (1 - WEIGHT) * genomes.mean(axis=1)

    return compute_fitness


def run_pymoo(compute_fitness, n_bits):
    class Selection(Problem):
        def _evaluate(self, genomes, out, *args, **kwargs):
            out["F"] = compute_fitness(genomes)

    algorithm = GA(
        pop_size=POPULATION,
        sampling=BinaryRandomSampling(),
        crossover=TwoPointCrossover(prob=0.9),
        mutation=BitflipMutation(prob_var=1 / n_bits),
        eliminate_duplicates=False,
    )
    minimize(
        Selection(n_var=n_bits, xl=0, xu=1, vtype=bool),
        algorithm,
        ("n_gen", TIMED_GENERATIONS),
        seed=0,
    )


def main():
    sampler = DensityGA(weight=WEIGHT, density="paper", random_state=0)
    lines = []
    for name, fold in load_first_folds(MEDIUM_DATASETS + OTHER_DATASETS).items():
        X, y = fold.train_scaled, fold.train_labels
        densel_seconds = measure_cpu_seconds(sampler.fit, X, y, repeats=2)
        compute_fitness = make_matrix_fitness(X, y)
        genomes = np.random.default_rng(0).random((POPULATION, len(y))) < 0.15
        numpy_seconds = (
            measure_cpu_seconds(compute_fitness, genomes, repeats=TIMED_GENERATIONS) * GENERATIONS
        )
        pymoo_seconds = (
            measure_cpu_seconds(run_pymoo, compute_fitness, len(y))
            * GENERATIONS
            / TIMED_GENERATIONS
        )
        lines.append(
            [
                name,
                len(y),
                densel_seconds,
                numpy_seconds,
                numpy_seconds / densel_seconds,
                pymoo_seconds,
                pymoo_seconds / densel_seconds,
            ]
        )
    headers = ["dataset", "rows", "densel s", "NumPy s", "ratio", "pymoo s", "ratio"]
    print(tabulate(lines, headers, floatfmt=("", "", ".3f", ".1f", ".0f", ".1f", ".0f")))
    numpy_seconds, pymoo_seconds = gmean(
        [line[4::2] for line in lines if line[0] in MEDIUM_DATASETS]
    )
    print(
        f"Geometric mean, 500 to 5,000 rows: {numpy_seconds:.0f}x NumPy, {pymoo_seconds:.0f}x pymoo"
    )


if __name__ == "__main__":
    main()
