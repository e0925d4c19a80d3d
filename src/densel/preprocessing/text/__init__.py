"""Parsers of numbers, dates and missing values in text."""
