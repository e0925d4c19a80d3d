"""Experiments that supplement the main study."""
