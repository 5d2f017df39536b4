"""The one exception that users are meant to read."""


class StiefelError(ValueError):
    """Bad input or a failed run, explained in one line. The command line prints it without a traceback."""
