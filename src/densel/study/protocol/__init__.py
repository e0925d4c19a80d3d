"""The definition of the study: its datasets, methods, controls and jobs."""
