"""Runs ``intraop live`` for minutes among peers that misbehave; memory and latency must stay flat.

python -m benchmarks.soak [wire|liver] [--minutes 10]
"""

import argparse
import socket
import struct
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.soak_rig import Rig, live
from benchmarks.speed_inputs import Inputs
from intraop.igtl.messages import HEADER
from intraop.igtl.server import LOOPBACK

_OVERSIZED = HEADER.pack(1, b"IMAGE", b"Image_Image", 0, 2**40, 0)


def watch(page: str) -> None:
    """Ask for every picture, as a browser does, until the session ends."""
    address = page.replace("http", "ws", 1)
    with (
        suppress(ConnectionClosed),
        connect(address, proxy=None, max_size=None, ping_interval=None) as peer,
    ):
        while True:
            peer.send("")
            peer.recv()


def one_round(rig: Rig, stalled: ExitStack) -> float:
    """About a minute with every fault once. Returns how long a silent source went unnoticed."""

    def client() -> socket.socket:
        peer = stalled.enter_context(socket.socket())
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        peer.connect((LOOPBACK, rig.port))
        return peer

    client()  # It never reads, for the rest of the soak.
    vanishing = [client() for _ in range(8)]
    rig.play(10)
    vanishing.pop().sendall(_OVERSIZED)
    vanishing.pop().sendall(b"\xff" * 100)
    for peer in vanishing:  # A reset, as when a program is killed.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
    rig.play(10, pieces=40)

    for _ in range(5):
        corrupt = bytearray(rig.next_frame()[1])
        corrupt[len(corrupt) // 2] ^= 0xFF
        rig.peer.sendall(corrupt)
        rig.play(2)

    for last_words in (_OVERSIZED, rig.next_frame()[1][:5000]):  # Then the source restarts.
        with suppress(OSError):
            rig.peer.sendall(last_words)
        rig.peer.close()
        rig.accept()
        rig.play(14)

    silent_from = time.perf_counter()
    time.sleep(1)
    return rig.changed - silent_from if rig.status == "lost" else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracker", nargs="?", choices=["wire", "liver"], default="liver")
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--inputs", type=Path, help="keep the simulated files here, for next time")
    options = parser.parse_args()
    size = (512, 512) if options.tracker == "wire" else (640, 480)
    print("| Minute | Sent | Dropped | ok | Median, ms | 99%, ms | Stale after, s | MB | Threads |")
    print("|---" * 9 + "|")
    rows = []
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stalled:
        inputs = Inputs(options.inputs or Path(scratch), options.data)
        with live(inputs, options.tracker, size, options.fps) as rig:
            threading.Thread(target=watch, args=[rig.page], daemon=True).start()
            for minute in range(1, options.minutes + 1):
                sent, answered = rig.count, len(rig.results)
                stale_s = one_round(rig, stalled)
                latencies, statuses = zip(*rig.results[answered:], strict=True)
                sent, ok = rig.count - sent, statuses.count("ok") / len(statuses)
                median, slow = np.percentile(latencies, (50, 99))
                megabytes = rig.process.memory_info().rss / 1e6
                rows.append((median, megabytes, stale_s))
                print(
                    f"| {minute} | {sent} | {sent - len(statuses)} | {ok:.0%} | {median:.1f} "
                    f"| {slow:.1f} | {stale_s:.2f} | {megabytes:.0f} "
                    f"| {rig.process.num_threads()} |",
                    flush=True,
                )
    median, megabytes, stale_s = np.transpose(rows)
    first, last = (
        np.median(half) for half in (median[: -(-len(rows) // 2)], median[len(rows) // 2 :])
    )
    faults = {
        "Memory grew by over 5%.": megabytes[-1] > 1.05 * megabytes[0],
        "Latency grew by over a quarter.": last > 1.25 * first,
        "A silent source went unnoticed for over 0.5 s.": stale_s.max() > 0.5,
    }
    raise SystemExit(" ".join(fault for fault, found in faults.items() if found) or None)


if __name__ == "__main__":
    main()
