"""How a training can fail on sound input."""


class DivergedError(RuntimeError):
    """The loss is no longer a finite number."""
