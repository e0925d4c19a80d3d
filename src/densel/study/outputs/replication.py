"""Write docs/replication.md: the paper's numbers and claims beside a run's.

Every statement about the results is computed, so the page is valid for any run.
"""

from collections.abc import Iterator
from importlib.resources import files
from itertools import combinations, product
from pathlib import Path
from typing import Any

import pandas as pd

from densel.study.experiments.sensitivity import EXPERIMENTS
from densel.study.experiments.sensitivity import report as sensitivity
from densel.study.outputs import standings
from densel.study.outputs.basis import get_dataset_title
from densel.study.outputs.claims import (
    FAILS,
    NOT_RUN,
    compute_quantities,
    evaluate_claim,
    format_estimate,
)
from densel.study.outputs.digest import (
    HEADINGS,
    PAPER_INDICES,
    PAPER_SEVEN,
    SAME_SIZE_METHODS,
    Digest,
)
from densel.study.outputs.markup import escape_markdown, render_markdown_table
from densel.study.outputs.significance import ALPHA, Estimate, estimate_mean, run_dunn_test
from densel.study.outputs.tables import P_VALUE_TABLE_INDICES
from densel.study.protocol.catalog import CATALOG
from densel.study.protocol.reported_values import (
    PAPER_DIRECTORY,
    find_matching_grid_points,
    read_paper_values,
)
from densel.study.results import Results

TOLERANCE = 0.025
"""The maximum absolute difference from a value in the paper that counts as agreement."""
AGREES = "agrees"
DIFFERS = "differs"
_CONTRASTS = {"Random": SAME_SIZE_METHODS, "Matched": ["F65"], "F65": ["Greedy", "Representative"]}
"""The methods to test against each reference."""

Row = list[str]
"""A row of one of the page's tables, with its verdict last."""


def write_replication(
    results_directory: Path, path: Path, paper_directory: Path = PAPER_DIRECTORY
) -> None:
    """Write the replication report as Markdown.

    Parameters
    ----------
    results_directory : path-like
        The directory of a run, such as results/published.
    path : path-like
        The output file. Its directory is created if necessary.
    paper_directory : path-like, optional
        The directory of reported.toml and claims.toml.
    """
    reported = read_paper_values("reported", paper_directory)
    claims = read_paper_values("claims", paper_directory)
    results = Results(Path(results_directory))
    # Custom datasets would make the means incomparable with the paper's.
    small = Digest.of(results).select_datasets(CATALOG)
    large = Digest.of(results, large=True).select_datasets(CATALOG)
    quantities = compute_quantities(small, large)
    p_values = {index: _compute_pairwise_p_values(small.folds, index) for index in PAPER_INDICES}
    means = list(_compare_means(reported["means"], quantities))
    decisions = list(_compare_decisions(reported, small, p_values))
    grid_points = list(_compare_svm_parameters(reported["table4"], results.tuning))
    findings = [
        (section, claim["text"], evaluate_claim(claim, quantities, p_values))
        for section, section_claims in claims.items()
        for claim in section_claims
    ]
    claim_rows = [
        [section, text, finding.evidence, finding.verdict] for section, text, finding in findings
    ]
    by_control = [f"- {text}." for _, text, finding in findings if finding.fails_by_control]
    sections = {
        "[Means](#means)": means,
        "[Claims](#claims)": claim_rows,
        "[Significance decisions](#significance-decisions)": decisions,
        "[SVM parameters](#svm-parameters)": grid_points,
    }
    mean_headings = "Data|Method|Index|Paper|Ours|Difference|Verdict"
    template = files(__package__).joinpath("replication.txt").read_text(encoding="utf-8")
    page = template.format(
        tolerance=TOLERANCE,
        small_basis=escape_markdown(small.describe_basis()),
        large_basis=Digest(large.scores).describe_basis(),
        verdict_counts=render_markdown_table(
            "What|Items|Verdicts",
            [[name, *_count_verdicts(rows)] for name, rows in sections.items()],
        ),
        n_failed=sum(row[-1].startswith(FAILS) for row in claim_rows),
        n_by_control=len(by_control),
        by_control="\n".join(by_control),
        efficiency=standings.describe_random_efficiency(small),
        ranking=standings.describe_ranking(small, results.selections),
        bias=standings.describe_wsvm_bias(results.folder / "sensitivity"),
        misses=render_markdown_table(mean_headings, [row for row in means if row[-1] == DIFFERS]),
        means=render_markdown_table(mean_headings, means),
        claims=render_markdown_table("Section|Claim|Deciding comparison|Verdict", claim_rows),
        decisions=render_markdown_table(
            "Index|Pair|Paper's p|Our p|Single repeats|Verdict", decisions
        ),
        grid_points=render_markdown_table(
            "Dataset|Paper's cell|Our cell|Our accuracy|Gap|Gap at worst|Verdict", grid_points
        ),
        answers="\n".join(_summarize_contrasts(small)) or "The methods to compare were not run.",
        leads=render_markdown_table(
            "Rows|kNN's lead|Beyond Full's|SVM's lead|Beyond Full's",
            list(_iterate_type_gap_rows(small)),
        ),
        **_render_experiments(results.folder / "sensitivity", paper_directory),
        gains=render_markdown_table(
            "Index|Method|Against|Gain|Won, tied, lost|p|Verdict",
            list(_iterate_contrast_rows(small)),
        ),
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(page, encoding="utf-8", newline="\n")


def _compare_means(reported: dict[str, Any], quantities: dict[str, pd.DataFrame]) -> Iterator[Row]:
    """Yield a row that compares each mean in `reported` with the run's."""
    for scope, methods in reported.items():
        suffix = "" if scope == "small" else f" on {scope}"
        scope_title = "Small datasets" if scope == "small" else get_dataset_title(scope)
        for method, indices in methods.items():
            for index, paper_mean in indices.items():
                row = [scope_title, method, index.upper(), f"{paper_mean:.2f}"]
                if method not in quantities[index + suffix]:
                    yield [*row, "", "", NOT_RUN]
                    continue
                estimate = estimate_mean(quantities[index + suffix][method].dropna())
                difference = estimate.mean - paper_mean
                yield [
                    *row,
                    format_estimate(estimate),
                    f"{difference:+z.3f}",
                    _format_agreement(abs(difference) <= TOLERANCE),
                ]


def _compute_pairwise_p_values(folds: pd.DataFrame, index: str) -> pd.DataFrame:
    """Return Dunn's p-values for `index` among `PAPER_SEVEN`.

    Each p-value depends on all seven methods, so the result is empty unless all ran on at least
    two datasets.
    """
    scores = folds.pivot_table(index, "dataset", "method").reindex(columns=list(PAPER_SEVEN))
    return run_dunn_test(scores.dropna()) if len(scores.dropna()) > 1 else pd.DataFrame()


def _compare_decisions(
    reported: dict[str, Any], digest: Digest, p_values: dict[str, pd.DataFrame]
) -> Iterator[Row]:
    """Yield a row that compares each significance decision in tables 2 and 3 with the run's."""
    for table, (upper, lower) in P_VALUE_TABLE_INDICES.items():
        paper_table = pd.DataFrame(reported[table], PAPER_SEVEN, PAPER_SEVEN)
        for index, paper_p_values in ((upper, paper_table), (lower, paper_table.T)):
            repeat_tables = [
                _compute_pairwise_p_values(folds, index)
                for _, folds in digest.folds.groupby("repeat")
            ]
            for pair in combinations(PAPER_SEVEN, 2):
                row = [index.upper(), ", ".join(pair), _format_p_value(paper_p_values.loc[pair])]
                if p_values[index].empty:
                    yield [*row, "", "", NOT_RUN]
                    continue
                p_value = p_values[index].loc[pair]
                repeat_p_values = [p.loc[pair] for p in repeat_tables if not p.empty]
                span = (
                    f"{min(repeat_p_values):.3f} to {max(repeat_p_values):.3f}"
                    if len(repeat_p_values) > 1
                    else ""
                )
                agrees = (p_value < ALPHA) == (paper_p_values.loc[pair] < ALPHA)
                yield [*row, _format_p_value(p_value), span, _format_agreement(agrees)]


def _compare_svm_parameters(reported: dict[str, list[int]], tuning: pd.DataFrame) -> Iterator[Row]:
    """Yield a row that compares each dataset's SVM parameters in table 4 with the run's.

    The paper prints the exponents without signs, so several grid points match each entry.
    """
    for name, unsigned_exponents in reported.items():
        candidates = find_matching_grid_points(tuning, name, unsigned_exponents)
        if candidates.empty:
            yield [get_dataset_title(name), *[""] * 5, NOT_RUN]
            continue
        best_point = tuning[tuning["chosen"] & (tuning["dataset"] == name)].iloc[0]
        paper_point = candidates.iloc[0]
        gaps = best_point["accuracy"] - candidates["accuracy"]
        yield [
            get_dataset_title(name),
            *(
                f"{point['log2_c']:g}, {point['log2_gamma']:g}"
                for point in (paper_point, best_point)
            ),
            *(f"{value:z.3f}" for value in (best_point["accuracy"], gaps.min(), gaps.max())),
            _format_agreement(gaps.min() <= TOLERANCE),
        ]


def _render_experiments(directory: Path, paper_directory: Path) -> dict[str, str]:
    """Return the Markdown table of each sensitivity experiment in `directory`, by name."""
    return dict.fromkeys(EXPERIMENTS, "This experiment was left out.") | {
        name: sensitivity.make_table(name, directory, paper_directory).to_markdown().rstrip()
        for name in sensitivity.list_stored_experiments(directory)
    }


def _iterate_type_gap_rows(digest: Digest) -> Iterator[Row]:
    """Yield each method's mean type 1 minus type 2 accuracy, and its excess over Full's."""
    if not digest.has_method("Full"):
        return
    accuracy_types = [
        digest.compute_accuracy_types(classifier, ["dataset"]) for classifier in ("kNN", "SVM")
    ]
    for method in digest.list_methods(["Full", "Random", *PAPER_SEVEN]):
        row = [method]
        for type_1, type_2 in accuracy_types:
            gaps = type_1 - type_2
            excess = estimate_mean((gaps[method] - gaps["Full"]).dropna())
            row.append(f"{gaps[method].mean():+z.3f}")
            row.append("" if method == "Full" else format_estimate(excess, "+z.3f"))
        yield row


def _iterate_contrast_rows(digest: Digest) -> Iterator[Row]:
    """Yield a row for the paired test of each of `_CONTRASTS` in each accuracy metric and HDC."""
    for (reference, methods), index in product(
        _CONTRASTS.items(), [*digest.accuracy_metrics, "hdc"]
    ):
        for test in digest.compare(methods, reference, index).itertuples():
            gain = format_estimate(Estimate(test.difference, test.low, test.high), "+z.3f")
            outcomes = f"{test.wins}, {test.ties}, {test.losses}"
            row = [HEADINGS[index], test.method, reference, gain, outcomes]
            yield [*row, _format_p_value(test.p), _describe_test(test)]


def _summarize_contrasts(digest: Digest) -> Iterator[str]:
    """Yield a Markdown list item that summarizes each of `_CONTRASTS`."""
    for reference, methods in _CONTRASTS.items():
        tests = {
            index: digest.compare(methods, reference, index) for index in digest.accuracy_metrics
        }
        for row_index, method in enumerate(tests["acc"]["method"]):
            verdicts = []
            for index, table in tests.items():
                test = table.iloc[row_index]
                gain = f"{100 * test.difference:+z.1f} points"
                verdicts.append(f"**{_describe_test(test)}** in {HEADINGS[index]} ({gain})")
            yield f"- {method} against {reference}: {', and '.join(verdicts)}."


def _describe_test(test: Any) -> str:
    """Return the verdict on `test`, a row of `Digest.compare`."""
    if test.p >= ALPHA:
        return "no significant difference"
    if (test.difference > 0) != (test.wins > test.losses):
        return "mixed: the mean and the majority of datasets disagree"
    return "better" if test.difference > 0 else "worse"


def _format_agreement(agrees: bool) -> str:
    return AGREES if agrees else DIFFERS


def _format_p_value(p: float) -> str:
    return f"**{p:.3f}**" if p < ALPHA else f"{p:.3f}"


def _count_verdicts(rows: list[Row]) -> Row:
    """Return the number of `rows`, and the count of each verdict among them."""
    counts = pd.Series([row[-1] for row in rows]).value_counts()
    return [str(len(rows)), "; ".join(f"{verdict}: {count}" for verdict, count in counts.items())]
