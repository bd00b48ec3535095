"""The one error that a user can cause, and mend."""


class InputError(Exception):
    """Bad input or usage. The message names the file, the place and the fix; the command prints it and exits 2."""
