"""Data sources: a table in memory, or the partitions of a stream, a query or a Dask DataFrame."""
