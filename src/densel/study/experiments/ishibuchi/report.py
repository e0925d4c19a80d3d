"""Write the experiments' tables and figures from a directory of stored trials."""

from pathlib import Path

from densel.study.experiments.ishibuchi import FIGURES
from densel.study.experiments.ishibuchi.figures import PLOT_FUNCTIONS
from densel.study.experiments.ishibuchi.tables import TrialResults, make_tables
from densel.study.outputs.figures import save_figure
from densel.study.outputs.page import use_figure_style


def write_report(results_directory: Path, figures_directory: Path) -> None:
    """Write `TABLES` to `results_directory` and `FIGURES` to `figures_directory`.

    Only the stored trials in `results_directory` are read; no dataset is required.
    """
    results_directory = Path(results_directory)
    figures_directory = Path(figures_directory)
    trials = TrialResults.from_directory(results_directory)
    for name, table in make_tables(trials).items():
        table.write(results_directory / name)
    figures_directory.mkdir(parents=True, exist_ok=True)
    for name in FIGURES:
        with use_figure_style():
            save_figure(PLOT_FUNCTIONS[name](trials), figures_directory / name)
