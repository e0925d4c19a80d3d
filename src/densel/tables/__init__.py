"""File input and output: read tables in several formats, and write subsets of their rows."""
