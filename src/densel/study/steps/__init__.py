"""The functions that the workflow rules call, and the processes that run them."""
