"""Records the cluster of `seatrial demo` in the lab, and draws docs/demo.png: python -m scripts.record_demo

It needs what the lab's tests need: root, CPU PyTorch, Open MPI and Chromium. It takes a few minutes.
"""

import json
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from seatrial.core.structs import replace
from seatrial.reporting import layout
from seatrial.reporting.summary import SIMULATED_RUN
from seatrial.run.folder import RunFolder
from seatrial.tools.bundle.archive import pack
from seatrial.tools.demo import RECORDING
from tests.helpers import running
from tests.helpers.browser import chromium
from tests.helpers.needs import CHECKOUT
from tests.lab import Lab, fleet
from tests.lab.parts.board import Board
from tests.lab.parts.fabric import Wire
from tests.lab.parts.stress import Stress

PICTURE = CHECKOUT / "docs" / "demo.png"
#: The loads whose measurements are all simulated. Real TCP over its links would measure this machine.
CHECKS = "(host and not stress) or fabric.ping or fabric.ib_write or stress.gpu"
#: Makes the temperatures of nvidia-smi's samples rise to their values, and a GPU at 84 C go into thermal slowdown.
_WARMING = r"""awk -F', ' -v OFS=', ' -v seconds=$(($(date +%s) - $(stat -c %Y /tmp/began))) '{
    for (n = 2; n <= 3; n++) $n = int($n - ($n - 33) * exp(-seconds / 12))
    if ($2 >= 84) $9 = "0x0000000000000048"; print }'"""


def machines():
    cluster, noise = fleet(8), random.Random(1)
    for machine in cluster:
        machine.state(Wire).gbit_s = {nic.rdma: round(noise.gauss(392, 2), 1) for nic in machine.nics}
        machine.state(Stress).pytorch = "cuda"
        for chip in machine.state(Stress).chips:
            chip.tflops, chip.temperature = round(noise.gauss(700, 9)), noise.randint(60, 69)
        machine.cpus = 224
        machine.edits += [_warm_up, partial(_write_serial, machine.state(Board).serial)]
    cluster[1].plant("ecc_errors")
    cluster[2].state(Wire).gbit_s["mlx5_5"] = 196
    cluster[4].state(Stress).chips[6].fault = "flips one bit"
    cluster[5].state(Stress).chips[3].temperature = 88
    cluster[6].plant("odd_vbios")
    return cluster


def _write_serial(serial, tree):
    tree.write("/sys/class/dmi/id/product_serial", serial, 0o400)


def _warm_up(tree):
    cases = tree.tool("nvidia-smi").cases
    (sample,) = (pattern for pattern in cases if "temperature.gpu" in pattern)
    cases[sample] = f"[ -e /tmp/began ] || : >/tmp/began; {{ {cases[sample]}; }} | {_WARMING}"


def record(work):
    with Lab(machines(), work) as lab:
        # A run with -k records the hosts' parts only if it feeds a history.
        options = ("--sudo", "--history", "history", "--load", "stress_seconds=60", "--load", "stress_hang_seconds=900")
        outcome = lab.run("-m", "acceptance", "-k", CHECKS, *options, timeout=1800)
        print(outcome.done.stderr)
        return outcome.folder, lab.folder


def keep(run, lab_folder, folder):
    """Pack only what a replay reads, without the paths of the machine that ran the lab."""
    manifest = replace(RunFolder(run).manifest(), run_id=SIMULATED_RUN, command="seatrial demo")
    RunFolder(folder).write_manifest(manifest)
    places = {lab_folder: "/lab", CHECKOUT: "/opt/seatrial", sys.prefix: "/opt/venv", sys.base_prefix: "/opt/python"}
    for path in (*run.glob(f"{layout.EVIDENCE}/*"), *run.glob(f"{layout.LOAD}/*")):
        text = path.read_text()
        for place in sorted(places.keys() - {"/usr", "/usr/local"}, key=lambda place: -len(str(place))):
            text = text.replace(json.dumps(str(place))[1:-1], places[place])
        (folder / path.parent.name).mkdir(exist_ok=True)
        (folder / path.relative_to(run)).write_text(text)
    pack(folder, RECORDING)
    RECORDING.chmod(0o644)


def draw(work):
    print(running.seatrial("demo", "-o", work).stdout)
    with chromium() as browser:
        browser.open(work / layout.HTML_REPORT)
        browser.picture(1440, 900)
        bottom = browser.js("return document.getElementById('bandwidth').getBoundingClientRect().bottom")
        PICTURE.write_bytes(browser.picture(1440, round(bottom) + 16))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:] != ["--picture-only"]:
            keep(*record(Path(scratch)), Path(scratch, "kept"))
        draw(Path(scratch, "demo"))
