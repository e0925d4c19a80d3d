"""Evaluation results as text tables and sentences, for both the terminal and the HTML page."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

BASELINE_TITLES = {"random": "random", "all": "all rows", "constant": "constant"}
_LINE_WIDTH = 100

TextTable = list[list[str]]
"""Rows of formatted values, starting with the header."""


class MetricDescription(Protocol):
    """The properties of a metric that are needed to display it."""

    @property
    def title(self) -> str:
        """The display name."""

    @property
    def sign(self) -> int:
        """1 if higher is better, and -1 if lower is better."""


@dataclass(frozen=True)
class ReportFormatter:
    """Formats the attributes of an `Evaluation`.

    A `row` parameter is a row of `summary`, as a named tuple. The model "none" denotes an
    evaluation without a target.
    """

    summary: pd.DataFrame
    curve: pd.DataFrame
    headline: dict[str, str]
    metrics: Mapping[str, MetricDescription]
    protocol: str

    def get_summary_rows(self, model: str, metric: str | None = None) -> list[Any]:
        """Return the rows for `model` and `metric`, which defaults to the model's headline.

        The first row is the baseline "all", and the last is the baseline "constant".
        """
        metric = metric or self.headline[model]
        is_match = (self.summary.model == model) & (self.summary.metric == metric)
        return list(self.summary[is_match].itertuples())

    def get_subset_rows(self, model: str) -> list[Any]:
        """Return the headline rows of the samplers or, if there are none, of the random subsets."""
        rows = self.get_summary_rows(model)[1:-1]
        return [row for row in rows if row.method != "random"] or rows

    def get_curve(self, model: str, metric: str) -> pd.DataFrame:
        """Return the learning curve of `model` and `metric`, in ascending order of size."""
        return self.curve[(self.curve.model == model) & (self.curve.metric == metric)]

    def list_scored_metrics(self, model: str) -> list[str]:
        """Return the names of the metrics that are defined for `model`."""
        return [
            name
            for name in self.metrics
            if not np.isnan(self.get_summary_rows(model, name)[0].score)
        ]

    def format_score(self, value: float, metric: str, sign: str = "") -> str:
        """Format `value` with the decimals that give typical `metric` scores four digits.

        `sign` is the sign option of the format specification. NaN gives an empty string.
        """
        magnitude = self.summary.score[self.summary.metric == metric].abs().quantile(0.75)
        decimals = max(4 - int(np.ceil(np.log10(magnitude))), 0) if 0 < magnitude < np.inf else 4
        return "" if np.isnan(value) else f"{value:{sign}z,.{decimals}f}"

    def format_difference(self, row: Any, baseline: str) -> str:
        """Return the difference from `baseline` as "mean ± margin", or "" if it is undefined."""
        mean = getattr(row, f"vs_{baseline}")
        upper_bound = getattr(row, f"vs_{baseline}_high")
        if np.isnan(upper_bound):
            return ""
        margin_text = self.format_score(upper_bound - mean, row.metric)
        return f"{self.format_score(mean, row.metric, '+')} ± {margin_text}"

    def format_equivalent_size(self, row: Any) -> str:
        """Return `row.worth` as text, or "" if it is not meaningful."""
        if not self.has_equivalent_size(row):
            return ""
        if row.worth >= round(self.curve.rows.max()):
            return f"{row.worth:,.0f} or more"
        if row.worth <= round(self.curve.rows.min()):
            return f"{row.worth:,.0f} or fewer"
        return f"about {_format_two_digits(row.worth)}"

    def has_equivalent_size(self, row: Any) -> bool:
        """Return whether the subset differs significantly from random and beats the constant."""
        return (
            row.verdict != "unclear"
            and not np.isnan(row.worth)
            and self._is_better_than_constant(row)
        )

    def make_score_table(self, model: str) -> TextTable:
        """Return each method's row count, scores, selection time and training time."""
        metrics = self.list_scored_metrics(model)
        rows_by_metric = {metric: self.get_summary_rows(model, metric) for metric in metrics}
        titles = [self.metrics[metric].title for metric in metrics]
        table = [["method" if model == "none" else model, "rows", *titles, "choosing", "training"]]
        for index, row in enumerate(self.get_summary_rows(model)):
            is_trained = row.method != "constant"
            table.append(
                [
                    BASELINE_TITLES.get(row.method, row.method),
                    f"{row.rows:,}" if is_trained else "",
                    *(self.format_score(rows_by_metric[m][index].score, m) for m in metrics),
                    "" if row.method in BASELINE_TITLES else format_duration(row.select_seconds),
                    format_duration(row.fit_seconds) if is_trained else "",
                ]
            )
        return _drop_last_column(table) if model == "none" else table

    def make_difference_table(self, model: str) -> TextTable:
        """Return each subset's score minus each baseline's, in the first metric of `model`.

        The last column is the number of random rows that would score the same as the subset.
        """
        baselines = ["random"] if model == "none" else list(BASELINE_TITLES)
        title = self.metrics[self.headline[model]].title
        table = [[title, "rows", *(f"vs {BASELINE_TITLES[name]}" for name in baselines), "worth"]]
        for row in self.get_subset_rows(model):
            differences = [self.format_difference(row, name) for name in baselines]
            equivalent_size = self.format_equivalent_size(row)
            table.append([row.method, f"{row.rows:,}", *differences, equivalent_size])
        has_equivalent_sizes = any(values[-1] for values in table[1:])
        return table if has_equivalent_sizes else _drop_last_column(table)

    def describe_loss(self, row: Any) -> str:
        """Return a sentence on the subset's loss of score relative to all rows."""
        loss = -self.metrics[row.metric].sign * row.vs_all
        margin = row.vs_all_high - row.vs_all
        amount = self.format_score(abs(loss), row.metric)
        if not np.isnan(margin):
            amount += f" ± {self.format_score(margin, row.metric)}"
        score_name = self._get_score_name(row)
        if -margin <= loss < 0:
            return f"Against all rows, no loss shows in {score_name}: it gains {amount}."
        verb = "gains" if loss < 0 else "loses"
        return f"Against all rows, this subset {verb} {amount} in {score_name}."

    def describe_verdict(self, row: Any, subset_name: str) -> list[str]:
        """Return sentences that compare the subset with the constant and random baselines."""
        prefix = f"By {self._get_score_name(row)},"
        if not self._is_better_than_constant(row):
            suffix = ", and is worse than a random subset" if row.verdict == "worse" else ""
            return [f"{prefix} {subset_name} is not shown to beat a constant answer{suffix}."]
        if row.method == "random":
            return []
        if row.verdict in ("better", "worse"):
            verb = "beats" if row.verdict == "better" else "is worse than"
            suffix = self._describe_size_ratio(row) if self.has_equivalent_size(row) else ""
            sentence = f"{prefix} {subset_name} {verb} a random subset{suffix}."
        else:
            sentence = f"{prefix} the data cannot tell {subset_name} from a random subset."
        if row.model == "none" or np.isnan(row.payback_fits):
            return [sentence]
        return [sentence, _describe_payback(row)]

    def format_legend(self) -> str:
        """Return the footnote that explains the intervals and the metrics' directions."""
        legend = "Differences have 95% intervals. Worth is how many random rows score the same."
        loss_titles = [metric.title for metric in self.metrics.values() if metric.sign < 0]
        if loss_titles:
            legend += f" Lower is better for {' and '.join(loss_titles)}."
        return legend

    def _is_better_than_constant(self, row: Any) -> bool:
        """Return whether the whole confidence interval lies on the better side of the constant."""
        bounds = np.array([row.vs_constant_low, row.vs_constant_high])
        return row.model == "none" or (self.metrics[row.metric].sign * bounds).min() > 0

    def _get_score_name(self, row: Any) -> str:
        title = self.metrics[row.metric].title
        return title if row.model == "none" else f"the {row.model} model's {title}"

    def _describe_size_ratio(self, row: Any) -> str:
        """Return a clause that gives the equivalent size as a multiple of the subset's size."""
        if row.worth >= round(self.curve.rows.max()):
            qualifier = "at least"
        elif row.worth <= round(self.curve.rows.min()):
            qualifier = "at most"
        else:
            qualifier = "about"
        return f": it is worth {qualifier} {row.worth / row.rows:.1f} times as many random rows"


def format_evaluation(
    formatter: ReportFormatter, unscored_note: str, latest: ReportFormatter | None, time_column: Any
) -> str:
    """Return the text report of an `Evaluation`.

    `unscored_note` explains the models without a score. `latest` holds the scores on the latest
    rows by `time_column`, if there are any.
    """
    paragraphs = []
    for model in formatter.headline:
        paragraphs.append(_align_columns(formatter.make_score_table(model)))
        paragraphs += _format_comparisons(formatter, model)
    if unscored_note:
        paragraphs.append(_wrap_text(unscored_note))
    if latest and latest.headline:
        paragraphs.append(_wrap_text(describe_temporal_holdout(time_column)))
        paragraphs += _format_comparisons(latest, next(iter(latest.headline)))
    paragraphs.append(_wrap_text(f"{formatter.protocol} {formatter.format_legend()}"))
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def describe_temporal_holdout(time_column: Any) -> str:
    """Return the paragraph that introduces the scores on the latest rows by `time_column`."""
    return (
        f"The column {time_column!r} holds times, and the scores above mix past and future. For a "
        "model that predicts later rows, these count instead: they are of the latest fifth, after "
        "training on the earlier rows."
    )


def format_duration(seconds: float) -> str:
    return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _describe_payback(row: Any) -> str:
    """Return a sentence on whether the saved training time outweighs the selection time."""
    timings = (
        f"Choosing took {format_duration(row.select_seconds)} "
        f"and a fit {format_duration(row.fit_seconds)}"
    )
    if np.isinf(row.payback_fits):
        return f"{timings}, so a random subset is the better buy."
    if row.payback_fits > 1:
        n_fits = _format_two_digits(row.payback_fits)
        break_even = f"after about {n_fits} fits; for fewer, random rows are the better buy"
    else:
        break_even = "in the first fit"
    return f"{timings}. Against a random subset of equal score, it pays back {break_even}."


def _format_comparisons(formatter: ReportFormatter, model: str) -> list[str]:
    """Return two paragraphs for `model`: the table of differences, and each subset's verdict."""
    verdicts = [
        " ".join(formatter.describe_verdict(row, f"{row.method} at {row.rows:,} rows"))
        for row in formatter.get_subset_rows(model)
    ]
    table = _align_columns(formatter.make_difference_table(model))
    return [table, "\n".join(map(_wrap_text, verdicts))]


def _format_two_digits(value: float) -> str:
    """Format `value` as an integer, rounded to two significant digits."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}"


def _drop_last_column(table: TextTable) -> TextTable:
    return [values[:-1] for values in table]


def _align_columns(table: TextTable) -> str:
    """Return `table` as lines, with the first column left-aligned and the others right-aligned."""
    name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = []
    for name, *values in table:
        padded = [name.ljust(name_width), *map(str.rjust, values, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _wrap_text(text: str) -> str:
    return textwrap.fill(text, _LINE_WIDTH, break_on_hyphens=False)
