"""Runs a network on ONNX Runtime."""

import hashlib
import os
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from intraop.errors import InputError
from intraop.geometry import Array, Device

FORMAT = "1"
"""Of a model file."""
SCORED_FORMAT = "2"
"""Of a wire model that has maps of direction, and holds the score that was fitted to it."""

# For a host program that imported ONNX Runtime before `intraop.environment` could switch it off.
onnxruntime.disable_telemetry_events()


def shipped(name: str) -> Path:
    """The path of a model file that comes with the package."""
    return Path(__file__).with_name(name)


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def require_cuda() -> None:
    """Raise `InputError` unless Numba can use a GPU."""
    from numba import cuda

    if not cuda.is_available():
        raise InputError(
            "The device 'cuda' needs an NVIDIA GPU with its driver, and none can be used here. "
            "Install the cuda extra (pip install '.[cuda]'), or leave out `device`."
        )


def logistic(logits: Array) -> Array:
    """Probabilities from a network's logits, which it overwrites."""
    np.tanh(np.multiply(logits, 0.5, out=logits), out=logits)
    logits += 1
    logits *= 0.5
    return logits


class Network:
    """An image-to-image network for one ``task``: the shipped one, or the file at ``path``.

    It runs on as many threads as OpenCV, up to a limit, so ``cv2.setNumThreads`` governs both.
    With ``device="cuda"`` it runs on ONNX Runtime's CUDA provider, where that is installed.
    """

    def __init__(
        self,
        task: str,
        path: str | os.PathLike[str] | None = None,
        device: Device = "cpu",
        most_threads: int = 4,
    ) -> None:
        self._most_threads = most_threads
        providers = ["CPUExecutionProvider"]
        if device == "cuda":
            require_cuda()
            if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
                providers.insert(0, "CUDAExecutionProvider")
        elif device != "cpu":
            raise InputError(f"The device is 'cpu' or 'cuda', not {device!r}.")
        self.path = shipped(f"{task}.onnx") if path is None else Path(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(max(cv2.getNumThreads(), 1), self._most_threads)
        # Workers that spin after a run would take the cores from the search that follows.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                self.path.read_bytes(), options, providers=providers
            )
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise InputError(f"{self.path} cannot be loaded as a model: {error}") from error
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if self.metadata.get("task") != task:
            raise InputError(f"{self.path} is not an intraop {task} model.")
        if self.metadata.get("format") not in (FORMAT, SCORED_FORMAT):
            raise InputError(f"{self.path} is in another format: it needs a newer intraop.")

    def __call__(self, images: Array) -> Array:
        """Logits ``[batch, class, row, column]`` for float32 images of the same layout."""
        return self._session.run(None, {"image": images})[0]
