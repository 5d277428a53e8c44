# The public API. `lazy_loader` reads this file, and imports each name when it is first used.

from .errors import InputError as InputError
from .errors import JobError as JobError
from .geometry import Curve as Curve
from .geometry import Frame as Frame
from .geometry import LiverEstimate as LiverEstimate
from .geometry import Registration as Registration
from .geometry import Status as Status
from .geometry import Volume as Volume
from .geometry import WireEstimate as WireEstimate
from .io import read as read
from .io import read_curves as read_curves
from .io import read_mask as read_mask
from .io import read_transform as read_transform
from .io import read_volume as read_volume
from .liver import Anatomy as Anatomy
from .liver import LiverTracker as LiverTracker
from .liver import NeedleGuide as NeedleGuide
from .liver import Sweep as Sweep
from .liver import register_sweep as register_sweep
from .wire import WireTracker as WireTracker
from .workflows.batch.study import Study as Study
from .workflows.batch.study import run_batch as run_batch
from .workflows.demo import run_demo as run_demo
from .workflows.inspection import inspect as inspect
from .workflows.live.liver import live_liver as live_liver
from .workflows.live.replay import replay as replay
from .workflows.live.wire import live_wire as live_wire
from .workflows.liver import register_liver as register_liver
from .workflows.liver import track_liver as track_liver
from .workflows.liver_score import score_liver as score_liver
from .workflows.liver_steps import compound_sweep as compound_sweep
from .workflows.liver_steps import find_vessels as find_vessels
from .workflows.liver_steps import segment_liver as segment_liver
from .workflows.progress import Progress as Progress
from .workflows.result import Result as Result
from .workflows.result import Scores as Scores
from .workflows.result import open_result as open_result
from .workflows.training.job import train as train
from .workflows.wire import detect_wire as detect_wire
from .workflows.wire import track_wire as track_wire
from .workflows.wire_enhance import enhance_wire as enhance_wire
from .workflows.wire_score import score_wire as score_wire

__version__: str
