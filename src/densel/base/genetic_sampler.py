"""The base class of the samplers that run the paper's genetic algorithm."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from densel.algorithms.genetic.tournament import Evaluate, evolve
from densel.base.sampler import InMemorySampler
from densel.base.summary import warn_at_caller
from densel.base.validation import check_count, check_number
from densel.messages import select_wording
from densel.sampling.result import SelectionResult
from densel.sources.in_memory import InMemorySource


class GeneticSampler(InMemorySampler):
    """A sampler that minimizes a weighted fitness over genomes with one bit per row."""

    weight: float
    population_size: int
    n_generations: int
    random_state: Any
    verbose: bool

    def _check_ga_params(self) -> None:
        check_number("weight", self.weight, 1)
        check_count("population_size", self.population_size, 2)
        check_count("n_generations", self.n_generations, 0)

    def _run_ga(
        self, evaluate: Evaluate, source: InMemorySource, mutation_rate: float | None = None
    ) -> SelectionResult:
        """Return the rows of the best genome, and set `history_` and `fitness_`.

        If no genome beats the worst possible fitness of 1, warn and return all rows.
        """
        n_rows = len(source.table.labels)
        selected_mask, self.history_ = evolve(
            evaluate,
            n_rows,
            self.population_size,
            self.n_generations,
            check_random_state(self.random_state),
            self.verbose,
            mutation_rate,
        )
        self.fitness_ = float(self.history_[-1])
        if self.fitness_ == 1:
            alternative = select_wording("RepresentativeSampler", "--method representative")
            warn_at_caller(
                f"{type(self).__name__} found no smaller subset with a row of every class, so it "
                f"keeps all rows. {alternative} finds one."
            )
            return source.make_result(np.arange(n_rows))
        return source.make_result(np.flatnonzero(selected_mask))
