"""Survey sampling: allocation, systematic and balanced samples, and selection of whole groups."""
