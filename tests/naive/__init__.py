"""Slow, direct reference implementations of the fast kernels. They import nothing from densel."""
