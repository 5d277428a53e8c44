"""The two ways in which a job ends early."""


class InputError(ValueError):
    """Input that cannot serve. The message names the file or argument, and the cause."""


class JobError(RuntimeError):
    """Sound input, but the job could not be done: a sweep that matches nothing, a full disk."""
