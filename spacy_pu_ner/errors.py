"""The exception for invalid user input."""


class InputError(ValueError):
    """Invalid input or settings. The message names the cause and the fix."""


def summarize_error(error: Exception) -> str:
    """The first line of a library's message, to quote in an `InputError`."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
