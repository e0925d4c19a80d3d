"""Shared support for numba kernels: decorators with a disk cache, SIMD vectors and bit sets."""
