"""Plays a recording as PlusServer would, for rehearsal with no hardware."""

import itertools
import threading
import time
from collections.abc import Iterator, Mapping

import numpy as np

from intraop.geometry import Array, Frame
from intraop.igtl.messages import DeviceStatus, Image, Message, Transform, stamp_from_seconds
from intraop.igtl.server import Server
from intraop.io import Run
from intraop.io.plus.calibration import Link

DEFAULT_FPS = 15.0
"""For a recording that states no times."""

_KEEP_ALIVE_S = 0.25


def replay(
    run: Run,
    server: Server,
    *,
    loop: bool = False,
    stop: threading.Event | None = None,
) -> Iterator[int]:
    """Wait for a client, then send each frame at its time and yield its index.

    Setting ``stop`` ends it early.
    """
    stop = stop or threading.Event()
    times_s = np.arange(len(run)) / DEFAULT_FPS if run.times_s is None else run.times_s
    times_s = times_s - times_s[0]
    period_s = times_s[-1] + (np.median(np.diff(times_s)) if len(run) > 1 else 1 / DEFAULT_FPS)
    while not server.clients:
        if stop.wait(0.02):
            return
    stop.wait(0.1)  # For the client to ask for header version 2.
    utc_s, started = time.time(), time.perf_counter()
    for lap in itertools.count() if loop else [0]:
        for frame in run:
            due_s = float(lap * period_s + times_s[frame.index])
            while (wait_s := started + due_s - time.perf_counter()) > _KEEP_ALIVE_S:
                if stop.wait(_KEEP_ALIVE_S):
                    return
                server.publish([Message("", DeviceStatus())])
            time.sleep(max(wait_s, 0))  # Finer than an event's wait, on Windows.
            if stop.is_set():
                return
            server.publish(frame_messages(run, frame, stamp_from_seconds(utc_s + due_s)))
            yield frame.index


def frame_messages(run: Run, frame: Frame, stamp: int) -> list[Message]:
    """The image, with its pose inside where the run has poses, and its valid transforms."""
    links: Mapping[Link, Array | None] = run.links(frame.index)
    name, pose = "Image_Image", frame.reference_from_image
    if run.reference_name:
        name = f"Image_{run.reference_name}"
        poses = {"Image": pose, **frame.tools}
        links = links or {(source, run.reference_name): each for source, each in poses.items()}
    fields, transforms = {"Depth": frame.depth_setting} if frame.depth_setting else {}, []
    for link, matrix in links.items():
        transform = "To".join(link)
        fields[f"{transform}TransformStatus"] = "INVALID" if matrix is None else "OK"
        numbers = np.eye(4) if matrix is None else matrix
        fields[f"{transform}Transform"] = " ".join(map(str, numbers.ravel().tolist()))
        if matrix is not None:
            status = {"TransformStatus": "OK", "TransformValid": "true"}
            transforms.append(Message(transform, Transform(matrix), stamp, status))
    image = Image(frame.image[None, :, :, None], np.eye(4) if pose is None else pose)
    return [Message(name, image, stamp, fields), *transforms]
