"""Tables, figures and the replication report, generated from a results directory.

Each table is written as .csv, .md and .tex, and each figure as .png and .pdf. The workflow imports
`TABLES` and `FIGURES` at start-up, so this module must import nothing.
"""

TABLES = (
    "summary",
    "table1",
    "table2",
    "table3",
    "table4",
    "large",
    "baseline",
    "paired",
    "by_dataset",
    "times",
    "leaderboard",
)
FIGURES = (
    *(f"fig{number}" for number in range(1, 8)),
    "baseline",
    "critical_difference",
    "reduction",
)
