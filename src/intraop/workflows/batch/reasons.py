"""Why a case failed, in words that show no more of its paths than its name does."""

import re
from contextlib import suppress
from pathlib import Path

from intraop.errors import InputError
from intraop.io.sources import files_in
from intraop.workflows.batch.cases import Case

_SUFFIXES = r"(?:\.[A-Za-z]\w{0,4})+\b"
_QUOTED = re.compile(r"""(?<!\w)(['"]).+?\1(?!\w)""")
_FILE_NAME = re.compile(rf"(?<!\S)[^\s<`]\S*{_SUFFIXES}|(?<!\S)\S*[/\\][^\s/\\]*[/\\]\S*")


def shown_reason(case: Case, reason: str, source: Path) -> str:
    """Paths may hold a patient's name. ``source`` is the folder or CSV of the cases."""
    reason = reason.partition("\n")[0]
    inputs = {k: v for k, v in case.arguments.items() if isinstance(v, Path)} | {"cases": source}
    if not case.private:
        for path in sorted(inputs.values(), key=lambda each: -len(str(each))):
            reason = reason.replace(str(path), path.name)
        return reason
    labels: dict[str, str] = {}
    for option, path in inputs.items():
        for file in _files_around(path):
            labels |= dict.fromkeys([str(file), file.name], f"<a file of {option}>")
    labels |= {str(path): f"<{option}>" for option, path in inputs.items()}
    folders = "|".join({re.escape(str(path.parent)) for path in inputs.values()})
    # A known path or name as a whole; else an unknown path in a known folder, which may hold
    # spaces, up to its suffix or the end.
    known = sorted((text for text in labels if text in reason), key=len, reverse=True)
    whole = rf"(?<![\w/\\])(?:{'|'.join(map(re.escape, known)) or '(?!)'})(?![\w/\\]|\.\w)"
    found = re.compile(rf"{whole}|(?:{folders})(?:.*?{_SUFFIXES}(?![^.]*[/\\])|.*)")
    reason = found.sub(lambda match: labels.get(match[0], "<a file>"), reason)
    # Later sentences give advice, and list what the files hold.
    cause = re.split(r"(?<=\.) ", _QUOTED.sub("<text>", reason))[0]
    return _FILE_NAME.sub("<a file>", cause)


def _files_around(path: Path) -> list[Path]:
    """Those that reading ``path`` may lead to."""
    with suppress(InputError):
        return files_in(path, deep=True) if path.is_dir() else files_in(path.parent)
    return []
