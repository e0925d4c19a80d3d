"""Paragraphs of the replication report that are computed from the run's random controls."""

from pathlib import Path

import pandas as pd

from densel.study.experiments.sensitivity import WRAPPER_SVM
from densel.study.outputs.basis import format_count
from densel.study.outputs.digest import COMPETING_METHODS, HEADINGS, NEWER_METHODS, Digest
from densel.study.outputs.leaderboard import compute_control_gains, make_leaderboard_table
from densel.study.outputs.significance import ALPHA, run_paired_test

_NOT_RUN = "The methods to compare were not run."
_FIGURE_LINK = "![Accuracy against reduction](../figures/published/reduction.png)"


def describe_random_efficiency(digest: Digest) -> str:
    """Return a paragraph that compares the efficiency of F65, its competitors and Random."""
    competitors = digest.list_methods(COMPETING_METHODS)
    if not (digest.has_method("F65") and digest.has_method("Random") and competitors):
        return _NOT_RUN
    efficiency = digest.means["e"]
    random_e, f65_e = efficiency["Random"], efficiency["F65"]
    competitor_e = efficiency[competitors]
    return (
        f"Random's E is {random_e:.3f}, above that of {(competitor_e < random_e).sum()} of the "
        f"paper's {format_count(len(competitors), 'rival')}, whose best is "
        f"{competitor_e.idxmax()}'s {competitor_e.max():.3f}. F65 has {f65_e:.3f}. So of its lead "
        f"of {f65_e - competitor_e.max():.3f} over that rival, {f65_e - random_e:.3f} is a lead "
        "over chance."
    )


def describe_ranking(digest: Digest, selections: pd.DataFrame) -> str:
    """Return the ranks of F65 and Representative, the leaderboard and its figure, as Markdown."""
    table = make_leaderboard_table(digest, selections)
    if table.values.empty:
        return table.basis
    lines = []
    for method in digest.controls.list_methods(["F65", "Representative"]):
        ranks = []
        for metric in digest.accuracy_metrics:
            gains = compute_control_gains(digest, metric)["gain"]
            rank = f"{gains.index.get_loc(method) + 1} of {len(gains)}"
            ranks.append(f"{rank} in {HEADINGS[metric]} ({100 * gains[method]:+z.1f} points)")
        comparison = _compare_with_newer_methods(digest, method)
        lines.append(f"- {method} ranks {', and '.join(ranks)}.{comparison}")
    return "\n\n".join(["\n".join(lines), table.to_markdown().rstrip(), _FIGURE_LINK])


def _compare_with_newer_methods(digest: Digest, method: str) -> str:
    """Return a sentence that tests the accuracy gain of `method` against `NEWER_METHODS`."""
    gains = digest.by_dataset("acc") - digest.controls.by_dataset("acc")
    newer_methods = digest.controls.list_methods(NEWER_METHODS)
    verdicts: dict[str, list[str]] = {}
    for other in newer_methods:
        pairs = gains[[method, other]].dropna()
        test = run_paired_test(pairs[method].to_numpy(), pairs[other].to_numpy())
        if test.p * len(newer_methods) < ALPHA:
            verdict = "above" if test.difference.mean > 0 else "below"
        else:
            verdict = "not told apart from"
        verdicts.setdefault(verdict, []).append(other)
    clauses = [f"{verdict} that of {', '.join(names)}" for verdict, names in verdicts.items()]
    return f" Its gain in ACC is {'; '.join(clauses)}." if clauses else ""


def describe_wsvm_bias(directory: Path) -> str:
    """Return a paragraph on how much WSVM's subsets favour the SVM that it wraps.

    The bias is that SVM's accuracy advantage over the six other classifiers on WSVM's subsets,
    minus its advantage on Random's. `directory` holds the sensitivity experiments.
    """
    path = directory / "wsvm.parquet"
    if not path.exists():
        return "The experiment that measures this was left out."
    rows = pd.read_parquet(path).query("cell == 'ours' and classifier != 'SVM'")
    is_wrapper_svm = rows["classifier"] == WRAPPER_SVM
    svm_accuracy = rows[is_wrapper_svm].pivot_table("acc", "dataset", "method")
    other_accuracy = rows[~is_wrapper_svm].pivot_table("acc", "dataset", "method")
    advantages = 100 * (svm_accuracy - other_accuracy)
    test = run_paired_test(advantages["WSVM"], advantages["Random"])
    mean, low, high = test.difference
    return (
        f"That SVM leads the other six classifiers by {advantages['WSVM'].mean():.1f} points on "
        f"WSVM's subsets, and by {advantages['Random'].mean():.1f} on Random's, where it has the "
        f"same C and gamma. The difference, which is the bias, is **{mean:.1f} points** "
        f"({low:.1f} to {high:.1f}), and positive on {test.wins} of {len(advantages)} datasets."
    )
