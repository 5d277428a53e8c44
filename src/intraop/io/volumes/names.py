"""What a segment is, from the names and codes that segmenters and planning systems give it."""

import re
import unicodedata
from typing import Literal

from intraop.io.segment import Segment

Role = Literal["liver", "vessels", "tumour"]

_ELSEWHERE = re.compile(
    r"lung|pulmon|kidney|renal|iliac|brachio|superior.?vena|cava s(up\w*)?\b|\bsvc\b|jugular|"
    r"cerebr|coronary|pancrea|adrenal|breast|colon|arter|aort|duct|\bbil[ei]|gall|spleen|stomach|"
    r"heart|bone|azygos|^a |\b[lrcp]?ha\b|"
    r"liver ?(minus|sub|wo|without) "  # What is left of the liver, in a treatment plan.
)
_ROLES: dict[Role, re.Pattern[str]] = {
    "tumour": re.compile(
        r"tumou?r|tumeur|lesion|lasion|metasta|neoplasm|nodule|target|carcinom|cancer|"
        r"\b(mass|hcc|gtv[pnm]?|mets?)\b"
    ),
    "vessels": re.compile(
        r"vessel|vein|venous|vascul|portal|cava\b|\b(ven(a|ae|as|e|en)|porta[e]?|porte|vaisseaux?|"
        r"vasos?|vasi|ivc|vci|[lmr]?[hp]vs?|smv)\b|leberven|pfortader|hohlvene|gefass|^v |"
        r"hepatics?( tree| system)?$"
    ),
    "liver": re.compile(r"liver|hepar|hepatic|leber|\b(foie|higado|fegato|figado|lever)\b"),
}
_PHASE = re.compile(r"\b(late |early )?(portal ?venous|portal|venous|arterial|pv) phase\b")
_SNOMED = {
    "10200004": "liver",
    "T-62000": "liver",
    "32764006": "portal vein",
    "T-48810": "portal vein",
    "8993003": "hepatic vein",
    "T-48720": "hepatic vein",
    "64131007": "inferior vena cava",
    "T-48710": "inferior vena cava",
}


def role_of(name: str) -> Role | None:
    """What a segment of this name is. ``liver_vessels`` is no liver, nor ``liver_tumor`` vessel."""
    words = _words(name)
    if _ELSEWHERE.search(words):
        return None
    return next((role for role, pattern in _ROLES.items() if pattern.search(words)), None)


def is_telling(name: str) -> bool:
    """Whether a name says what its segment is, as ``Segment_1`` does not."""
    return bool(role_of(name) or _ELSEWHERE.search(_words(name)))


def segment_role(segment: Segment) -> Role | None:
    """By its name or, where that says nothing, by its code."""
    if is_telling(segment.name):
        return role_of(segment.name)
    code, _, meaning = segment.term.partition(" ")
    return role_of(_SNOMED.get(code, meaning or segment.alias))


def _words(name: str) -> str:
    name = re.sub(r"(?i)(?<=liver) ?- ?(?=[gcip]tv)", " minus ", name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return _PHASE.sub("", re.sub(r"[\W_\d]+", " ", plain)).strip()
