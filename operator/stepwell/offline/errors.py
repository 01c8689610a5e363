"""The one error that bad input raises."""


class BadInput(Exception):
    """The message names the file or flag, and what is wrong in it."""
