"""A reader and a writer for each file format."""
