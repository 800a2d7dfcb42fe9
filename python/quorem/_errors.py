"""Errors that only the Python package raises."""


class FormatError(ValueError):
    """A file is damaged, or in a format or version that cannot be read."""

    __module__ = "quorem"
