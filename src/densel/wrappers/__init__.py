"""Wrapper samplers, which search for a subset that minimises the error of one classifier."""
