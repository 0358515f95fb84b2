"""The error that users are meant to read."""


class InputError(Exception):
    """A file or setting cannot be used. The message names it and gives the cause."""
