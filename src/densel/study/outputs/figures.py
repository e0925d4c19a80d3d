"""Draw and save the study's figures."""

from pathlib import Path

from matplotlib.figure import Figure

from densel.study.datasets import PROCESSED_DIRECTORY
from densel.study.outputs import FIGURES, banana, baseline, framework, leaderboard, overview
from densel.study.outputs.digest import Digest
from densel.study.outputs.page import use_figure_style
from densel.study.results import Results

_SCORE_PLOTTERS = {
    "fig1": framework.plot_framework,
    "fig2": overview.plot_trade_off,
    "fig3": overview.plot_index_bars,
    "fig4": overview.plot_accuracy_types,
    "fig5": overview.plot_mcnemar_counts,
    "baseline": baseline.plot_gains,
    "critical_difference": baseline.plot_mean_ranks,
    "reduction": leaderboard.plot_reduction,
}
_DATA_PLOTTERS = {"fig6": banana.plot_subsets, "fig7": banana.plot_densities}


def write_figures(results_directory: Path, figures_directory: Path, data_directory: Path) -> None:
    """Write each of `FIGURES` as .png and .pdf. On one machine, equal results give equal bytes.

    Parameters
    ----------
    results_directory : path-like
        The directory of a run, such as results/default.
    figures_directory : path-like
        The output directory, which is created if necessary.
    data_directory : path-like
        The directory of the processed datasets, from which figures 6 and 7 read Banana.
    """
    results = Results(Path(results_directory))
    figures_directory = Path(figures_directory)
    figures_directory.mkdir(parents=True, exist_ok=True)
    for stem in FIGURES:
        save_figure(make_figure(stem, results, data_directory), figures_directory / stem)


def make_figure(stem: str, results: Results, data_directory: Path = PROCESSED_DIRECTORY) -> Figure:
    """Return one of the study's figures.

    Parameters
    ----------
    stem : str
        One of `FIGURES`, such as "fig2".
    results : Results
        The run to plot.
    data_directory : path-like, optional
        The directory of the processed datasets, from which figures 6 and 7 read Banana.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, or a placeholder if `results` lacks the methods or datasets that it needs.
    """
    with use_figure_style():
        if stem in _DATA_PLOTTERS:
            return _DATA_PLOTTERS[stem](results, data_directory)
        return _SCORE_PLOTTERS[stem](Digest.of(results))


def save_figure(figure: Figure, stem: Path) -> None:
    """Write `figure` to `stem` with the suffixes .png and .pdf, without timestamps."""
    with use_figure_style():
        figure.savefig(stem.with_suffix(".png"), dpi=300)
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
