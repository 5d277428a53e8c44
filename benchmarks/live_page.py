"""What the live page costs a session, how many frames it shows, and how soon it says "stale".

    python -m benchmarks.live_page [--seconds 10] [--inputs DIR]

A session in a process of its own is fed simulated frames, and a headless Chromium that draws
without a GPU shows its page at 1280×720. The conditions take turns, so that a change in the
machine's load falls on all alike. The figures by the clock need an idle machine with two or more
cores; those in processor time do not.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.chromium import Tab, chromium
from benchmarks.soak_rig import Rig, live
from benchmarks.speed_inputs import Inputs
from benchmarks.timed import machine

# Late frames are counted, and drawn all the same, so that their cost is known on a busy machine.
_COUNT = """(() => {
  Object.assign(window, { painted: 0, drawn: 0, late: 0, liveAt: 0, staleAt: 0, lenient: true });
  let last, lastPainted;
  function countPainted() {
    if (last !== lastPainted) [painted, lastPainted] = [painted + 1, last];
  }
  const [take, stop] = [receive, goStale];
  receive = (message, images, born) => {
    const [now, frame] = [performance.now(), message.state.shot?.frame];
    if (frame !== undefined && frame !== last) {
      [last, liveAt, staleAt] = [frame, now, 0];
      drawn += 1;
      late += now - born > setting.stale_ms;
      requestAnimationFrame(countPainted);
    }
    take(message, images, lenient ? now : born);
  };
  goStale = (...words) => ((staleAt ||= performance.now()), stop(...words));
})()"""


def browser_processes(rig: Rig) -> list[psutil.Process]:
    return [each for each in psutil.Process().children(recursive=True) if each != rig.process]


@contextmanager
def suspended(processes: list[psutil.Process]) -> Iterator[None]:
    try:
        for each in processes:
            each.suspend()
        yield
    finally:
        for each in processes:
            with suppress(psutil.NoSuchProcess):
                each.resume()


def processor_ms(rig: Rig) -> np.ndarray:
    """So far: the tracker's thread, the whole session, and the browser."""
    tracker = min(rig.process.threads(), key=lambda thread: thread.id != rig.process.pid)
    browser = 0.0
    for each in browser_processes(rig):
        with suppress(psutil.NoSuchProcess):
            browser += sum(each.cpu_times()[:2])
    return 1000 * np.array([sum(tracker[1:]), sum(rig.process.cpu_times()[:2]), browser])


def measure(rig: Rig, browser: Tab, seconds: float, rounds: int) -> None:
    latencies, spent, stale_ms, shown = defaultdict(list), defaultdict(float), [], np.zeros(3)

    def play(condition: str) -> None:
        first, before = len(rig.results), processor_ms(rig)
        rig.play(seconds)
        spent[condition] += processor_ms(rig) - before
        latencies[condition] += [ms for ms, _ in rig.results[first:]]

    rig.play(2)
    for _ in range(rounds):
        browser.open("about:blank")
        play("No browser")
        browser.open(rig.page)
        browser.value(_COUNT)
        rig.play(2)
        before = browser.value("[painted, drawn, late]")
        play("Page open")
        shown += np.subtract(browser.value("[painted, drawn, late]"), before)
        browser.value("(lenient = false)")
        rig.play(1)
        with suspended([rig.process]):
            time.sleep(1)
            stale_ms.append(browser.value("staleAt - liveAt"))
        rig.play(1)
        with suspended(browser_processes(rig)):
            play("Browser stopped")

    print("| | Frames | Median latency | 99% | Processor time: tracker's thread | session |")
    print("|---" * 6 + "|")
    for condition, each in latencies.items():
        own, session, _ = spent[condition] / len(each)
        cells = (f"{ms:.2f} ms" for ms in (*np.percentile(each, (50, 99)), own, session))
        print(f"| {condition} | {len(each)} | {' | '.join(cells)} |")
    print(
        f"\nThe page painted {shown[0] / seconds / rounds:.1f} frames a second, and drew "
        f"{shown[1]:.0f}, for {spent['Page open'][2] / max(shown[1], 1):.1f} ms of the browser's "
        f"processor time each; {shown[2]:.0f} came too late to be shown as live. It called a hung "
        f"session stale {max(stale_ms):.0f} ms after the last frame at the latest.\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["wire", "liver"])
    parser.add_argument("--seconds", type=float, default=10, help="of each condition in a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    with (
        tempfile.TemporaryDirectory() as scratch,
        chromium() as browser,
    ):
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        for tracker, size in (("wire", (512, 512)), ("liver", (640, 480))):
            if options.only in (None, tracker):
                print(f"`live {tracker}`, {size[0]}×{size[1]} at {options.fps:g} frames a second\n")
                with live(inputs, tracker, size, options.fps) as rig:
                    measure(rig, browser, options.seconds, options.rounds)


if __name__ == "__main__":
    main()
