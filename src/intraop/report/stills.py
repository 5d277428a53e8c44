"""The report's sections that are only pictures: an enhanced wire, and segmented ultrasound."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import cv2
import numpy as np

from intraop.geometry import Array, Frame, Status
from intraop.report.page import Section
from intraop.report.pictures import Window, css_colour, data_url, shrink
from intraop.report.redact import Redaction

if TYPE_CHECKING:
    from intraop.wire import Enhanced

MAX_SEGMENTED = 12
_LABELS = {"Liver": (90, 200, 120), "Vessel": (70, 150, 255), "Liver boundary": (255, 150, 30)}


def enhanced_section(enhanced: "Enhanced", reference: Frame) -> Section:
    """The box around the markers or the wire, in the ``reference`` frame and in the average."""
    points = enhanced.curve.points if enhanced.markers is None else enhanced.markers
    reach = min(reference.image.shape) / 12
    left, top = np.maximum(points.min(axis=0) - reach, 0).astype(int)
    right, bottom = (points.max(axis=0) + reach).astype(int)
    single, average = (image[top:bottom, left:right] for image in (reference.image, enhanced.image))
    # Both without the anatomy's broad shading, which would leave few grey levels for a wire.
    ground = cv2.GaussianBlur(average, (0, 0), reach / 5)
    single, average = single - ground, average - ground
    count, window = len(enhanced.frames), Window([average])
    pictures = {
        f"Frame {enhanced.reference}": window(single),
        f"Average of {count} frames": window(average),
        "The whole average": Window([enhanced.image])(enhanced.image),
    }
    aligned_on = "wire" if enhanced.markers is None else "two markers"
    verdict = f"{count} frames were aligned on the {aligned_on} of frame {enhanced.reference}."
    if enhanced.markers is None:
        verdict += " No pair of markers was found, so a stent that the wire slides through blurs."
    figures = [{"title": t, "image": data_url(shrink(p, 1024))} for t, p in pictures.items()]
    title = "Enhanced guidewire" if enhanced.markers is None else "Enhanced stent"
    return Section(title, Status.OK, verdict, figures=figures)


def segmented_figure(frame: Frame, labels: Array, keep_text: bool) -> dict[str, str]:
    """Each image is searched for writing on its own, since a folder may mix scanners."""
    redaction = Redaction([frame], keep_text, ultrasound=True)
    picture = cv2.cvtColor(redaction.picture(frame.image, 512), cv2.COLOR_GRAY2RGB)
    labels = cv2.resize(labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for label, colour in enumerate(_LABELS.values(), start=1):
        share, inside = 0.12 if label == 1 else 0.5, labels == label
        picture[inside] = (1 - share) * picture[inside] + share * np.array(colour)
    return {"title": f"Image {frame.index}", "image": data_url(picture)}


def segmented_section(counts: Mapping[str, int], figures: list[dict[str, str]]) -> Section:
    """``counts`` are of the ``images``, and of those that show ``liver`` and ``vessels``."""
    verdict = "Liver is seen in {liver:,} of {images:,} images, and vessels in {vessels:,}."
    level = Status.OK if counts["vessels"] else Status.UNCERTAIN
    legend = [(css_colour(colour), name) for name, colour in _LABELS.items()] if figures else []
    return Section(
        "Segmentation", level, verdict.format_map(counts), figures=figures, legend=legend
    )
