"""Real-time motion tracking for image-guided interventions."""

from importlib import import_module
from typing import Any

from intraop import environment

environment.switch_off_telemetry()
environment.find_room_for_kernels()

__version__ = "0.1.0"

# Loaded on use, so that the command starts without NumPy, Numba or ONNX Runtime.
_HOMES = {
    "InputError": "errors",
    "JobError": "errors",
    "Curve": "geometry",
    "Frame": "geometry",
    "LiverEstimate": "geometry",
    "Registration": "geometry",
    "Status": "geometry",
    "Volume": "geometry",
    "WireEstimate": "geometry",
    "read": "io",
    "read_curves": "io",
    "read_mask": "io",
    "read_transform": "io",
    "read_volume": "io",
    "WireTracker": "wire",
    "Anatomy": "liver",
    "LiverTracker": "liver",
    "register_sweep": "liver",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'intraop' has no attribute {name!r}")
    return getattr(import_module(f"intraop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
