"""Rendering of the self-contained HTML page that `densel reduce --report` writes."""

import io
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from densel.report.column_profiles import CHART_HEIGHT, CHART_WIDTH, ColumnComparison
from densel.report.fidelity import Fidelity
from densel.report.plotting import PANEL_SIZE_INCHES, plot_learning_curve
from densel.report.text import ReportFormatter, describe_temporal_holdout, format_duration


@dataclass(frozen=True, kw_only=True)
class RunDescription:
    """The settings and sizes of the `densel reduce` run that a page describes."""

    input_name: str
    output_name: str
    method: str
    target: str | None
    seed: int
    tolerance: float | None
    """The value of --within."""
    is_weighted: bool
    n_rows: int
    n_columns: int
    n_selected: int
    sampling_note: str
    """States that only a sample of the table was evaluated. It is empty otherwise."""


@dataclass(frozen=True, kw_only=True)
class PageContent:
    """Everything that the template `page.html` displays."""

    run: RunDescription
    formatter: ReportFormatter
    latest_formatter: ReportFormatter | None
    """The scores on the latest rows by `time_column`, if they were evaluated."""
    time_column: Any
    uses_same_row_count: bool
    """Whether each fold selected `run.n_selected` rows, rather than the same fraction."""
    full_table_gain: float
    """The extrapolated gain in the first headline score from a training fold to the full table."""
    fidelity: Fidelity
    class_counts: pd.DataFrame
    """The columns `n_rows` and `n_selected`, indexed by class label."""
    class_colours: dict[Any, str]
    column_comparisons: list[ColumnComparison]


def render_page(content: PageContent) -> str:
    """Return the HTML text of the page. All values from the user's table are escaped."""
    environment = Environment(
        loader=PackageLoader("densel.report", "."), autoescape=True, undefined=StrictUndefined
    )
    formatter = content.formatter
    return environment.get_template("page.html").render(
        **vars(content),
        chart_urls={model: _render_chart_url(formatter, model) for model in formatter.headline},
        chart_width=CHART_WIDTH,
        chart_height=CHART_HEIGHT,
        describe_temporal_holdout=describe_temporal_holdout,
        format_duration=format_duration,
    )


def _render_chart_url(formatter: ReportFormatter, model: str) -> str:
    """Return the learning curve of `model` as the data URL of a reproducible SVG image."""
    figure = Figure(PANEL_SIZE_INCHES, layout="constrained")
    plot_learning_curve(formatter, model, formatter.headline[model], figure.add_subplot())
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "densel"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(buffer.getvalue()).decode()
