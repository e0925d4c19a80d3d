"""The fitness of WSVM. A binary SVM is inherited while it is optimal, and else warm-started."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from densel.algorithms.genetic.tournament import Evaluate, Population
from densel.algorithms.svm.kernel import (
    add_weighted_rows,
    compute_rbf_kernel,
    compute_squared_distances,
)
from densel.algorithms.svm.problem import (
    BETA,
    GRAM_ROWS,
    INITIAL_BETA,
    ROW_WEIGHTS,
    WORK_LIST,
    DualProblem,
    allocate_problem,
    reset_problem,
    set_variable,
)
from densel.algorithms.svm.solver import TOLERANCE, solve_dual
from densel.jit.bits import (
    append_set_bits,
    copy_row,
    flip_bit,
    has_bit,
    make_low_mask,
    mix_bits,
    pack_bits,
)
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import FLOAT64_LANES, aligned_zeros, compare_less, count_ones, load, splat
from densel.wrappers.fitness import compute_wrapper_fitness, make_class_masks

# A power of two, so that a bit mask maps a hash to an index. It is large to make collisions rare.
_CACHE_SIZE = 1 << 17


class _ModelPool(NamedTuple):
    """A pool of recently fitted binary SVMs.

    A model's index is entry * n_pairs + pair, and entry 0 is the model without training rows. A
    model is optimal for every genome that equals `support_rows` on `relevant_rows`: such a genome
    contains the model's support vectors, and no other row inside its margin.
    """

    relevant_rows: np.ndarray
    """Shape (n_models, n_words): a bit set of `support_rows` and of other rows in the margin."""
    support_rows: np.ndarray
    """Shape (n_models, n_words): a bit set of the rows that determine the model."""
    betas: np.ndarray
    """Shape (n_models, max_pair_size + 1): the multipliers of `support_rows`, in row order."""
    outputs: np.ndarray
    """Shape (n_models * padded_n_samples,): each model's decision values, without the bias."""
    positive_rows: np.ndarray
    """Shape (n_models, n_words): a bit set of the rows predicted as the pair's first class."""
    last_used: np.ndarray
    """Shape (n_models,): the last generation that used each model."""
    cursors: np.ndarray
    """Shape (n_pairs,): the most recently allocated model of each pair."""
    cache: np.ndarray
    """Shape (_CACHE_SIZE,): model indices, by a hash of the rows that they were fitted to."""


class _SvmFitnessState(NamedTuple):
    """The table, the results that children inherit from their parents, and workspace."""

    labels: np.ndarray
    """Shape (n_samples,): class codes."""
    class_masks: np.ndarray
    """Shape (n_classes, n_words): a bit set of each class's rows."""
    pairs: np.ndarray
    """Shape (n_pairs, 2): the classes of each binary SVM."""
    flat_gram: np.ndarray
    """Shape (n_samples * padded_n_samples,): a flat view of `DualProblem.gram`."""
    generation: np.ndarray
    """Shape (1,): the number of generations evaluated."""
    model_indices: np.ndarray
    """Shape (n_slots, n_pairs): each individual's models in the `_ModelPool`."""
    votes: np.ndarray
    """Shape (n_slots, n_samples * n_classes): each row's votes for each class."""
    misclassified: np.ndarray
    """Shape (n_slots, n_words): a bit set of the rows that the vote misclassifies."""
    pending_rows: np.ndarray
    """Shape (n_samples,): workspace for a list of row indices."""
    stale_rows: np.ndarray
    """Shape (n_words,): a bit set of the rows whose votes changed; empty between children."""


def make_svm_fitness(
    features: np.ndarray, labels: np.ndarray, C: float, gamma: float, weight: float, n_slots: int
) -> Evaluate:
    """Return the fitness function of WSVM, for a population with `n_slots` slots.

    `features` has shape (n_samples, n_features) and `labels` (n_samples,). Prediction is by
    one-vs-one voting as in libsvm, where a tie goes to the lowest label.
    """
    n_rows = len(labels)
    class_masks = make_class_masks(labels)
    n_classes, n_words = class_masks.shape
    pairs = np.array(list(combinations(range(n_classes), 2)), dtype=np.int64).reshape(-1, 2)
    max_pair_size = int(np.sort(np.bincount(labels))[-2:].sum())
    distances = compute_squared_distances(features)
    gram = compute_rbf_kernel(distances, gamma, distances)
    n_models = len(pairs) * (n_slots + 1)
    models = _ModelPool(
        relevant_rows=np.zeros((n_models, n_words), dtype=np.uint64),
        support_rows=np.zeros((n_models, n_words), dtype=np.uint64),
        betas=np.zeros((n_models, max_pair_size + 1)),
        outputs=aligned_zeros((n_models * gram.shape[1],), np.float64),
        positive_rows=np.zeros((n_models, n_words), dtype=np.uint64),
        last_used=np.zeros(n_models, dtype=np.int64),
        cursors=np.arange(len(pairs)),
        cache=np.zeros(_CACHE_SIZE, dtype=np.int32),
    )
    models.relevant_rows[: len(pairs)] = class_masks[pairs[:, 0]] | class_masks[pairs[:, 1]]
    state = _SvmFitnessState(
        labels=labels.copy(),
        class_masks=class_masks,
        pairs=pairs,
        flat_gram=gram.ravel(),
        generation=np.zeros(1, dtype=np.int64),
        model_indices=np.tile(np.arange(len(pairs), dtype=np.uint32), (n_slots, 1)),
        # The models of the empty genome predict their second class for every row.
        votes=np.tile(np.arange(n_classes, dtype=np.uint8), (n_slots, n_rows)),
        misclassified=pack_bits(np.tile(labels != n_classes - 1, (n_slots, 1))),
        pending_rows=np.zeros(n_rows, dtype=np.int64),
        stale_rows=np.zeros(n_words, dtype=np.uint64),
    )
    problem = allocate_problem(gram, max_pair_size)
    return partial(_evaluate_children, problem, models, state, float(C), float(weight))


@kernel
def _evaluate_children(
    problem: DualProblem,
    models: _ModelPool,
    state: _SvmFitnessState,
    C: float,
    weight: float,
    population: Population,
) -> None:
    """Write the fitness of each child to `population.fitness`.

    For each pair of classes, the candidates are the model of the more similar parent, that of the
    other parent, and the cached one. A model without KKT violations is reused. Otherwise the one
    with the fewest is the warm start of a new fit. Only rows whose votes change are predicted
    again.
    """
    genomes, fitness, parent_slots, children, parent_pairs = population
    model_indices, n_pairs, n_rows = state.model_indices, len(state.pairs), len(state.labels)
    state.generation[0] += 1
    generation = state.generation[0]
    for slot in parent_slots:
        for pair in range(n_pairs):
            models.last_used[model_indices[slot, pair]] = generation
    for index in range(len(children)):
        child, near_parent, far_parent = (
            children[index],
            parent_pairs[index, 0],
            parent_pairs[index, 1],
        )
        copy_row(state.votes, near_parent, child)
        copy_row(state.misclassified, near_parent, child)
        for pair in range(n_pairs):
            inherited_model = model = np.int64(model_indices[near_parent, pair])
            n_violations = _count_kkt_violations(models, model, genomes, child)
            if n_violations:
                other_model = np.int64(model_indices[far_parent, pair])
                n_other_violations = _count_kkt_violations(models, other_model, genomes, child)
                if n_other_violations < n_violations:
                    model, n_violations = other_model, n_other_violations
            if n_violations:
                cache_index = _hash_relevant_rows(models, model, pair, genomes, child)
                other_model = np.int64(models.cache[cache_index])
                if other_model % n_pairs == pair:
                    n_other_violations = _count_kkt_violations(models, other_model, genomes, child)
                    if n_other_violations < n_violations:
                        model, n_violations = other_model, n_other_violations
                if n_violations:
                    start_model, model = model, _allocate_model(models, pair, generation, model)
                    _refit_model(
                        problem, models, state, genomes, child, pair, start_model, model, C
                    )
                    models.cache[cache_index] = model
            model_indices[child, pair] = model
            if model != inherited_model:
                models.last_used[model] = generation
                _update_votes(models, state, child, pair, inherited_model, model)
        _update_misclassified(state, child)
        fitness[child] = compute_wrapper_fitness(
            genomes, state.misclassified, child, state.class_masks, n_rows, weight
        )


@inlined
def _count_kkt_violations(models: _ModelPool, model: int, genomes: np.ndarray, child: int) -> int:
    """Return the number of rows that keep `model` from being optimal for `genomes[child]`.

    These are its unselected support rows, and the other selected rows inside its margin. `genomes`
    has shape (n_slots, n_words).
    """
    n_violations = 0
    for word in range(genomes.shape[1]):
        selected_bits = genomes[child, word] & models.relevant_rows[model, word]
        n_violations += count_ones(selected_bits ^ models.support_rows[model, word])
    return n_violations


@inlined
def _hash_relevant_rows(
    models: _ModelPool, model: int, pair: int, genomes: np.ndarray, child: int
) -> int:
    """Return the index in `models.cache` for the child's selection of the model's relevant rows.

    Collisions are harmless, since the caller checks the cached model for KKT violations.
    """
    key = np.uint64(pair)
    for word in range(genomes.shape[1]):
        key += mix_bits(
            (genomes[child, word] & models.relevant_rows[model, word]) + np.uint64(word)
        )
    return int(np.int64(key & np.uint64(_CACHE_SIZE - 1)))


@inlined
def _allocate_model(models: _ModelPool, pair: int, generation: int, start_model: int) -> int:
    """Return the next model of `pair`, round robin, that is neither in use nor `start_model`."""
    n_pairs, model = len(models.cursors), models.cursors[pair]
    while True:
        model += n_pairs
        if model >= len(models.last_used):
            model = n_pairs + pair
        if models.last_used[model] < generation and model != start_model:
            models.cursors[pair] = model
            return model


@inlined
def _refit_model(
    problem: DualProblem,
    models: _ModelPool,
    state: _SvmFitnessState,
    genomes: np.ndarray,
    child: int,
    pair: int,
    start_model: int,
    model: int,
    C: float,
) -> None:
    """Fit `model` to the child's rows of the classes in `pair`, warm-started from `start_model`.

    `genomes` has shape (n_slots, n_words). The result is written to the arrays of `models`.
    """
    floats, indices, width = problem.floats, problem.indices, problem.gram.shape[1]
    first_class, second_class = state.pairs[pair, 0], state.pairs[pair, 1]
    n_variables = 0
    for word in range(genomes.shape[1]):
        members = genomes[child, word] & models.relevant_rows[pair, word]
        n_variables = append_set_bits(
            members | models.support_rows[start_model, word],
            64 * word,
            indices[GRAM_ROWS],
            n_variables,
        )
        models.support_rows[model, word] = 0
    reset_problem(problem, n_variables)
    n_read = 0
    for variable in range(n_variables):
        row = indices[GRAM_ROWS, variable]
        sign = 1.0 if state.labels[row] == first_class else -1.0
        was_support = has_bit(models.support_rows, start_model, row)
        beta = floats[INITIAL_BETA, variable] = models.betas[start_model, n_read] * was_support
        n_read += was_support
        bound = sign * C * has_bit(genomes, child, row)
        set_variable(
            problem, variable, bound, beta, sign - models.outputs[start_model * width + row]
        )
    bias, n_free = solve_dual(problem, TOLERANCE)

    n_changed = n_written = 0
    for variable in range(n_variables):
        row, beta = indices[GRAM_ROWS, variable], floats[BETA, variable]
        # Without a free multiplier, the bias also depends on rows that are not support vectors.
        is_support = beta != 0 if n_free else has_bit(genomes, child, row)
        models.support_rows[model, row >> 6] |= np.uint64(is_support) << np.uint64(row & 63)
        models.betas[model, n_written] = beta
        n_written += is_support
        change = beta - floats[INITIAL_BETA, variable]
        indices[WORK_LIST, n_changed], floats[ROW_WEIGHTS, n_changed] = row * width, change
        n_changed += change != 0
    add_weighted_rows(
        models.outputs,
        start_model * width,
        model * width,
        width,
        state.flat_gram,
        indices[WORK_LIST],
        floats[ROW_WEIGHTS],
        n_changed,
    )
    # A row within half the tolerance of the margin keeps the solution within the tolerance.
    margin = 1 - TOLERANCE / 2 if n_free else np.inf
    for word in range(genomes.shape[1]):
        positive_bits = below_upper_margin = above_lower_margin = np.uint64(0)
        for row in range(64 * word, min(64 * word + 64, width), FLOAT64_LANES):
            outputs, shift = load(models.outputs, model * width + row), np.uint64(row & 63)
            positive_bits |= compare_less(splat(-bias), outputs) << shift
            below_upper_margin |= compare_less(outputs, splat(margin - bias)) << shift
            above_lower_margin |= compare_less(splat(-margin - bias), outputs) << shift
        inside_margin = (
            below_upper_margin & state.class_masks[first_class, word]
            | above_lower_margin & state.class_masks[second_class, word]
        )
        models.relevant_rows[model, word] = (
            inside_margin & ~genomes[child, word] | models.support_rows[model, word]
        )
        models.positive_rows[model, word] = positive_bits & make_low_mask(
            len(state.labels) - 64 * word
        )


@inlined
def _update_votes(
    models: _ModelPool,
    state: _SvmFitnessState,
    child: int,
    pair: int,
    old_model: int,
    new_model: int,
) -> None:
    """Update the child's votes on the rows where two models disagree, and mark them as stale."""
    first_class, second_class = state.pairs[pair, 0], state.pairs[pair, 1]
    n_pending = 0
    for word in range(len(state.stale_rows)):
        changed_bits = models.positive_rows[old_model, word] ^ models.positive_rows[new_model, word]
        state.stale_rows[word] |= changed_bits
        n_pending = append_set_bits(changed_bits, 64 * word, state.pending_rows, n_pending)
    for pending_index in range(n_pending):
        row = state.pending_rows[pending_index]
        vote_change = np.int8(1 if has_bit(models.positive_rows, new_model, row) else -1)
        state.votes[child, row * len(state.class_masks) + first_class] += vote_change
        state.votes[child, row * len(state.class_masks) + second_class] -= vote_change


@inlined
def _update_misclassified(state: _SvmFitnessState, child: int) -> None:
    """Predict the stale rows from their votes, and update `state.misclassified[child]`.

    The argmax is branchless: each class has the key votes * 2^8 - label, so the maximum has the
    most votes and then the lowest label, and the low 8 bits of its negation are that label.
    """
    n_classes = len(state.class_masks)
    n_pending = 0
    for word in range(len(state.stale_rows)):
        n_pending = append_set_bits(
            state.stale_rows[word], 64 * word, state.pending_rows, n_pending
        )
        state.stale_rows[word] = 0
    for pending_index in range(n_pending):
        row = state.pending_rows[pending_index]
        max_key = 0
        for label in range(n_classes):
            votes = np.int64(state.votes[child, np.uint64(row * n_classes + label)])
            max_key = max(max_key, int(votes << 8) - label)
        if (-max_key & 255 != state.labels[row]) != has_bit(state.misclassified, child, row):
            flip_bit(state.misclassified, child, row)
