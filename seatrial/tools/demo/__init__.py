"""Replays a run of a simulated cluster, recorded by scripts/record_demo.py."""

import tempfile
from pathlib import Path

from seatrial.core.structs import replace
from seatrial.run.catalogue import built_in_checks
from seatrial.run.folder import RunFolder
from seatrial.run.runner import Runner
from seatrial.tools.bundle.archive import unpack

RECORDING = Path(__file__).with_name("cluster.tar.gz")


def replay_demo(folder: RunFolder) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        recorded = RunFolder(Path(scratch))
        unpack(RECORDING, recorded.path)
        Runner(folder, replace(recorded.manifest(), replayed=True), built_in_checks(), replays=[recorded]).run()
