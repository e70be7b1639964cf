"""The errors that streamperf raises on purpose."""


class StreamperfError(Exception):
    """A failure that the user can act on. The message says what happened and what to do."""


class InvalidEvent(StreamperfError, ValueError):
    """An event that breaks the schema or a limit."""


class NewerFormat(StreamperfError):
    """Stored data in a format version that this release does not know."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has format version {found}, but this streamperf reads up to version {known}. "
            "Upgrade streamperf."
        )
