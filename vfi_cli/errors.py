"""The error that users are meant to read."""


class VfiError(Exception):
    """One line that names the thing, the fault and the way out. Only the CLI prints it."""
