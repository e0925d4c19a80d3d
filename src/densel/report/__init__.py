"""Presentation of evaluation results as text, plots and an HTML page.

`densel.evaluation` imports this package, which therefore receives its results as plain data.
"""
