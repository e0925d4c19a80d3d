"""Evaluate the claims of data/claims.toml against a run."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from densel.study.outputs.basis import get_dataset_title
from densel.study.outputs.digest import (
    COMPETING_METHODS,
    DENSITY_METHODS,
    PAPER_INDICES,
    PAPER_METHODS,
    Digest,
)
from densel.study.outputs.significance import ALPHA, Estimate, estimate_mean

HOLDS = "holds"
FAILS = "fails"
NOT_RUN = "not run"
UNTESTED = "not tested"
VERDICTS = (FAILS, f"{FAILS}, within noise", f"{HOLDS}, within noise", HOLDS)
"""From worst to best. A claim gets the worst verdict of its comparisons."""

_METHOD_GROUPS = {
    "Fw": DENSITY_METHODS,
    "wrappers": COMPETING_METHODS[:2],
    "classical": COMPETING_METHODS[2:],
}
_CONTROL_EVIDENCE = "Less {}'s value, {}. Without that control, the claim {}"


@dataclass(frozen=True)
class Finding:
    """A verdict, and the comparison that decided it."""

    verdict: str
    evidence: str = ""
    fails_by_control: bool = False
    """Whether the claim holds as the paper tests it, but fails once the control is subtracted."""


def compute_quantities(small: Digest, large: Digest) -> dict[str, pd.DataFrame]:
    """Return each quantity that a claim may name, from the `small` and `large` datasets' digests.

    A quantity has a row per fold or repeat, and a column per method or classifier.
    """
    quantities = {}
    scopes = {"": small, " on banana": small.select_datasets(["banana"])}
    scopes |= {f" on {name}": large.select_datasets([name]) for name in ("magic", "letter")}
    for (scope, digest), index in product(scopes.items(), PAPER_INDICES):
        quantities[index + scope] = digest.folds.pivot_table(index, ["repeat", "fold"], "method")
    if not small.list_methods(PAPER_METHODS):
        return quantities
    for classifier in ("kNN", "SVM"):
        type_scores = small.compute_accuracy_types(classifier, ["repeat", "dataset"])
        type_1, type_2 = (scores.groupby("repeat").median() for scores in type_scores)
        quantities[f"type 1 for {classifier}"] = type_1
        quantities[f"type 2 for {classifier}"] = type_2
        quantities[f"type gap for {classifier}"] = type_1 - type_2
    counts = small.non_rejection_counts.loc[:, small.list_methods([*PAPER_METHODS, "Random"]), :]
    quantities |= {f"count for {name}": counts[name].unstack() for name in counts}
    quantities |= {
        f"count for {name}": rows.droplevel("method") for name, rows in counts.groupby("method")
    }
    quantities["count"] = counts.mean(axis=1).unstack()
    quantities["count by classifier"] = counts.query("method != 'Random'").groupby("repeat").mean()
    quantities["lead of SVM"] = (counts["SVM"] - counts.drop(columns="SVM").max(axis=1)).unstack()
    return quantities


def evaluate_claim(
    claim: dict[str, Any], quantities: dict[str, pd.DataFrame], p_values: dict[str, pd.DataFrame]
) -> Finding:
    """Return the verdict on `claim`, an entry of claims.toml.

    `quantities` is from `compute_quantities`, and `p_values` has Dunn's test for each index.
    """
    if "untested" in claim:
        return Finding(UNTESTED, claim["untested"])
    if "control" in claim:
        uncontrolled = _evaluate_value_claim(claim, quantities)
        controlled = _evaluate_value_claim(claim, _subtract_control(claim, quantities))
        evidence = ""
        if controlled.evidence:
            evidence = _CONTROL_EVIDENCE.format(
                claim["control"], controlled.evidence, uncontrolled.verdict
            )
        holds_without_control = uncontrolled.verdict.startswith(HOLDS)
        fails_by_control = holds_without_control and controlled.verdict.startswith(FAILS)
        return Finding(controlled.verdict, evidence, fails_by_control)
    if "order" in claim or "each" in claim:
        return _evaluate_value_claim(claim, quantities)
    return _evaluate_significance_claim(claim, p_values)


def _evaluate_significance_claim(
    claim: dict[str, Any], p_values: dict[str, pd.DataFrame]
) -> Finding:
    """Return the verdict on a `differ` or `alike` claim, from its least favourable pair."""
    expects_difference = "differ" in claim
    p = p_values[claim["of"][0]]
    pairs = _list_pairs(claim["differ" if expects_difference else "alike"])
    if not set(np.ravel(pairs)) <= set(p.columns):
        return Finding(NOT_RUN)
    if expects_difference:
        first, second = max(pairs, key=lambda pair: p.loc[pair])
    else:
        first, second = min(pairs, key=lambda pair: p.loc[pair])
    p_value = p.loc[first, second]
    verdict = HOLDS if (p_value < ALPHA) == expects_difference else FAILS
    return Finding(verdict, f"{first} against {second}: p = {p_value:.3f}")


def _subtract_control(
    claim: dict[str, Any], quantities: dict[str, pd.DataFrame]
) -> dict[str, pd.DataFrame]:
    """Return the quantities of `claim` minus its control's, or {} if the control did not run."""
    control = claim["control"]
    tables = {}
    for name in quantities.keys() & claim["of"]:
        table = quantities[name]
        # The control of "count for WkNN" is another quantity, such as "count for Random".
        control_name = f"{name.rpartition(' ')[0]} {control}"
        if control in table:
            tables[name] = table.sub(table[control], axis=0)
        elif control_name in quantities:
            tables[name] = table - quantities[control_name]
    return tables


def _evaluate_value_claim(claim: dict[str, Any], quantities: dict[str, pd.DataFrame]) -> Finding:
    """Return the verdict on an `order` or `each` claim, from its least favourable comparison."""
    bounds = claim.get("between", [0, np.inf])
    low, high = bounds
    if "order" in claim:
        pairs = _list_pairs(claim["order"])
    else:
        pairs = [(member,) for member in _expand_group(claim["each"])]
    findings = []
    for name, pair in product(claim["of"], pairs):
        table = quantities.get(name, pd.DataFrame())
        if not set(pair) <= set(table.columns):
            return Finding(NOT_RUN)
        values = table[pair[0]]
        if len(pair) == 2:
            values = values - table[pair[1]]
        value = estimate_mean(values.dropna())
        margin = min(value.mean - low, high - value.mean)
        is_within_noise = abs(margin) < value.high - value.mean
        verdict = (HOLDS if margin > 0 else FAILS) + (", within noise" if is_within_noise else "")
        decimals = 1 if name.startswith(("count", "lead")) else 3
        formatted_value = format_estimate(value, f"z.{decimals}f")
        evidence = f"{_format_quantity_name(name)}: {' - '.join(pair)} = {formatted_value}"
        if "between" in claim:
            limits = zip(("above", "below"), bounds, strict=True)
            evidence += "; must be " + " and ".join(
                f"{side} {bound}" for side, bound in limits if np.isfinite(bound)
            )
        findings.append((VERDICTS.index(verdict), margin, evidence))
    worst, _, evidence = min(findings)
    return Finding(VERDICTS[worst], evidence)


def format_estimate(estimate: Estimate, format_spec: str = ".3f") -> str:
    """Return the mean of `estimate`, with its interval in parentheses if it has one."""
    mean, low, high = (format(value, format_spec) for value in estimate)
    return mean if np.isnan(estimate.low) else f"{mean} ({low} to {high})"


def _expand_group(group: str) -> list[str]:
    """Return the space-separated names in `group`, with those in `_METHOD_GROUPS` expanded."""
    return [member for name in group.split() for member in _METHOD_GROUPS.get(name, [name])]


def _list_pairs(order: list[str]) -> list[tuple[str, ...]]:
    """Return all pairs of distinct members from consecutive groups in `order`."""
    groups = pairwise(map(_expand_group, order))
    return [(a, b) for above, below in groups for a in above for b in below if a != b]


def _format_quantity_name(quantity: str) -> str:
    """Return the display name of `quantity`, as in "ACC on Banana" for "acc on banana"."""
    return " ".join(
        token.upper() if token in PAPER_INDICES else get_dataset_title(token)
        for token in quantity.split()
    )
