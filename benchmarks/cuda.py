"""The liver's searches on a GPU, beside the processor's: their time, and how far apart they end.

python -m benchmarks.cuda
"""

import time
from functools import partial

import numpy as np

from intraop.geometry.transforms import apply
from intraop.liver import Anatomy, LiverTracker, Sweep, register_sweep
from intraop.simulate.ultrasound import RIGID, liver_case


def main() -> None:
    exam = liver_case(1, frames=12, sweep_frames=40, fps=3, realism=RIGID)
    anatomy, frames, sweep = Anatomy(exam.liver, exam.vessels, exam.ct), list(exam.frames), Sweep()
    for frame in exam.sweep:
        sweep.add(frame)
    start = register_sweep(sweep, anatomy)
    centre = apply(np.linalg.inv(start.ct_from_reference), anatomy.centre)

    def swept(device):
        return [register_sweep(sweep, anatomy, device=device).ct_from_reference]

    def searched(method, device):
        tracker = LiverTracker(anatomy, start, method=method, independent=True, device=device)
        return [tracker.update(frame).ct_from_reference for frame in frames]

    print("| Job | Processor, ms | GPU, ms | Median distance apart, mm |\n|---|---|---|---|")
    for name, job in {
        "A sweep's registration": swept,
        "A frame searched afresh": partial(searched, "default"),
        "The same by the paper's method": partial(searched, "paper"),
    }.items():
        times, places = [], []
        for device in "cpu", "cuda":
            job(device)  # So that nothing has to compile.
            began = time.perf_counter()
            poses = job(device)
            times.append(1000 * (time.perf_counter() - began) / len(poses))
            places.append([np.full(3, np.nan) if p is None else apply(p, centre) for p in poses])
        apart = np.nanmedian(np.linalg.norm(np.subtract(*places), axis=1))
        print(f"| {name} | {times[0]:.0f} | {times[1]:.0f} | {apart:.2f} |", flush=True)


if __name__ == "__main__":
    main()
