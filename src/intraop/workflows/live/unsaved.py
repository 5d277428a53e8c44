"""Keeps a failure to save from ending a session."""

from collections.abc import Iterator
from contextlib import contextmanager

from intraop.errors import InputError, JobError


class Unsaved:
    """What a session has failed to save. Guidance goes on, whatever happens to the disk."""

    def __init__(self) -> None:
        self._causes: dict[str, str] = {}

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Run a block that saves ``what``, and take note if it fails."""
        try:
            yield
        except (InputError, JobError, OSError) as error:
            # Our own messages name paths, which must not reach clients or the report.
            cause = getattr(error.__cause__ or error, "strerror", None)
            self._causes.setdefault(what, f" ({cause})" if cause else "")

    @property
    def notice(self) -> str:
        """A sentence for the user; empty while all is saved."""
        failures = ", ".join(what + cause for what, cause in list(self._causes.items()))
        return failures and f"Not saved in full: {failures}."
