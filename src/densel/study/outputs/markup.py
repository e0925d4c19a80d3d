"""Render a table as CSV, Markdown and LaTeX, escaping user-supplied text in each format."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from densel.study.optional_dependencies import require_study_extra

with require_study_extra():
    from tabulate import tabulate

_LATEX_ROWS_PER_PAGE = 55
"""The number of rows of a LaTeX table that fit on one page."""
_LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {symbol: f"{{{symbol}}}" for symbol in "[]*"}  # \\ would parse these as its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class ResultTable:
    """A table of results with its title, footnote and formatting."""

    title: str
    values: pd.DataFrame
    basis: str
    """The datasets and folds covered. In CSV it is the first value of a last column, `note`."""
    legend: str = ""
    headings: dict[str, str] = field(default_factory=dict)
    """The headings of the columns whose heading is not simply the capitalized name."""
    bold: pd.DataFrame | None = None
    """A boolean mask of the values to print in bold. It may omit columns."""
    note_in_csv: bool = True

    def write(self, stem: Path) -> None:
        """Write the table to `stem` with the suffixes .csv, .md and .tex."""
        for suffix, text in (
            (".csv", self.to_csv()),
            (".md", self.to_markdown()),
            (".tex", self.to_latex()),
        ):
            stem.with_suffix(suffix).write_text(text, encoding="utf-8", newline="\n")

    def to_csv(self) -> str:
        """Return the table as CSV, with six significant digits."""
        values = self.values.reset_index(drop=True).map(_escape_formula)
        if self.note_in_csv:
            values = values.join(pd.Series([self.basis], name="note"), how="outer")
        return values.to_csv(index=False, float_format="%.6g", lineterminator="\n")

    def to_markdown(self) -> str:
        """Return the title, the table and the footnote as Markdown."""
        grid = self._render_grid(self.values, escape_markdown, "**{}**", "pipe")
        parts = [f"**{escape_markdown(self.title)}**", grid, escape_markdown(self._footnote)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self) -> str:
        """Return the table as one LaTeX float per page. It needs no LaTeX package."""
        starts = range(0, len(self.values) or 1, _LATEX_ROWS_PER_PAGE)
        return "".join(self._render_latex_float(start) for start in starts)

    def _render_latex_float(self, start: int) -> str:
        """Return the float of the page that begins at the row index `start`."""
        caption = escape_latex(self.title)
        if start > 0:
            caption += " (continued)"
        values = self.values.iloc[start : start + _LATEX_ROWS_PER_PAGE]
        grid = self._render_grid(values, escape_latex, r"\textbf{{{}}}", "latex_raw")
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\scriptsize\setlength{\tabcolsep}{2pt}",
            rf"\caption{{{caption}}}\smallskip",
            grid,
            rf"\par\smallskip\raggedright {escape_latex(self._footnote)}",
            r"\end{table}",
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    @property
    def _footnote(self) -> str:
        return f"{self.legend} {self.basis}".strip()

    def _render_grid(
        self,
        values: pd.DataFrame,
        escape: Callable[[str], str],
        bold_template: str,
        table_format: str,
    ) -> str:
        """Return `values` in tabulate's `table_format`, or "" if there are none."""
        if values.empty:
            return ""
        texts = values.map(_format_value).map(escape)
        if self.bold is not None:
            texts = texts.mask(
                self.bold.reindex_like(texts).eq(True), texts.map(bold_template.format)
            )
        numeric_mask = map(pd.api.types.is_numeric_dtype, self.values.dtypes)
        return tabulate(
            texts.to_numpy().tolist(),
            [
                escape(self.headings.get(column) or column[:1].upper() + column[1:])
                for column in texts
            ],
            table_format,
            disable_numparse=True,
            colalign=["right" if is_number else "left" for is_number in numeric_mask],
        )


def render_markdown_table(headings: str, rows: list[list[str]]) -> str:
    """Return a table of `rows` that are already Markdown. "|" separates the `headings`."""
    return tabulate(rows, headings.split("|"), "github", disable_numparse=True) if rows else "None."


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX's special characters and dash ligatures escaped."""
    return " ".join(text.split()).translate(_LATEX_ESCAPES).replace("--", "-{}-")


def _format_value(value: object) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
