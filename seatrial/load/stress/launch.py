"""The shell command that runs a payload with the host's Python, or in a container. It leaves nothing on the host."""

from __future__ import annotations

import base64
import re
import secrets
import zlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources
from shlex import join, quote

from msgspec import Struct

from seatrial.checks import Expect, Setting
from seatrial.core.regex import regex
from seatrial.load.payloads.ptx import PTX
from seatrial.parsers.imex import CHANNELS

PYTHON = Setting("python", str, "python3", "The Python that has PyTorch: on the host, or in `image` if that is set.")
IMAGE = Setting("image", str, "", "A Docker image with PyTorch, already on the hosts, in which payloads run.")

# The source is passed in the environment: no file is written, and `ps` stays readable.
_SOURCE = "SEATRIAL_PAYLOAD"
_BOOT = f'import os, sys; del sys.argv[0]; exec(compile(os.environ.pop("{_SOURCE}"), sys.argv[0], "exec"))'
_PAYLOAD_IMPORT = regex(r"^from seatrial\.load\.payloads\.(\w+) import (?:\([^)]*\)|.*)$", re.MULTILINE)
_ENVIRONMENT = {
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # nvidia-smi's order; CUDA's default is fastest first.
    "CUDA_CACHE_DISABLE": "1",  # These two would write under the user's home.
    "USE_PYTORCH_KERNEL_CACHE": "0",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # NVIDIA's images set it, which would turn fp32 into tf32.
}
_DOCKER_RUN = (
    "docker run --rm -i --pull never --log-driver none --gpus all --network host --ipc host"
    " --cap-add IPC_LOCK --ulimit memlock=-1 --ulimit stack=67108864 --ulimit core=0 --entrypoint sh"
)
# A container is the daemon's child, so killing our process group does not reach it. But its stdin closes however we
# exit. Its first process then exits, which ends the others, and the daemon removes the container.
_UNTIL_STDIN_CLOSES = 'cd /; exec 3<&0; "$@" </dev/null & job=$!; (cat <&3; kill -9 $job) >/dev/null 2>&1 & wait $job'
# Replacing the entrypoint skips the script with which NVIDIA images set library paths and choose a forward-compatible
# libcuda, so we source it. `command` keeps its errors from ending the shell, and a function hides our arguments.
_IMAGE_START_UP = "/etc/shinit_v2"
# NCCL needs an IMEX channel between the trays of a rack, and Docker gives a container one only on request.
_FIND_IMEX_CHANNEL = """imex=; for node in {}/channel*; do
[ ! -r "$node" ] || {{ imex="-e NVIDIA_IMEX_CHANNELS=${{node##*/channel}}"; break; }}; done"""
_KEEP_STDIN_OPEN = "while echo; do sleep 1; done 2>/dev/null"


def shell_path(path: str) -> str:
    """Quote a path for the shell. `~/` expands to the home directory on the host."""
    return f'"$HOME"/{quote(path[2:])}' if path.startswith("~/") else quote(path)


class Launcher(Struct, frozen=True):
    python: str = PYTHON.default
    image: str = IMAGE.default

    @classmethod
    def of(cls, expect: Expect) -> Launcher:
        return cls(expect.setting(PYTHON), expect.setting(IMAGE))

    def __str__(self) -> str:
        return f"{self.python} in {self.image}" if self.image else self.python

    def command(self, payload: str, arguments: Iterable[object] = (), env: Mapping[str, object] | None = None) -> str:
        """POSIX sh that runs `load/payloads/PAYLOAD.py` as `__main__`, and exits with its status.

        The payload has no file, so it starts its own processes by forking, before it touches CUDA.
        """
        variables = {**_ENVIRONMENT, **(env or {}), _SOURCE: source_of(payload)}
        exports = "export " + join(f"{name}={value}" for name, value in variables.items())
        words = join(["-B", "-u", "-c", _BOOT, f"seatrial-{payload}", *map(str, arguments)])
        if not self.image:
            # `python -c` imports from the working folder, where a user may have a checkout named torch.
            return f"{exports}\nulimit -c 0\ncd /\nexec {shell_path(self.python)} {words}\n"
        passed = join(word for name in variables for word in ("-e", name))
        start_up = f"start_up() {{ [ ! -r {_IMAGE_START_UP} ] || command . {_IMAGE_START_UP}; }}"
        script = f"{start_up}; start_up </dev/null >&2; {_UNTIL_STDIN_CLOSES}"
        return (
            f"{exports}\n"
            "rdma=; [ ! -d /dev/infiniband ] || rdma='--device /dev/infiniband'\n"
            f"{_FIND_IMEX_CHANNEL.format(CHANNELS)}\n"
            f"{_KEEP_STDIN_OPEN} | {_DOCKER_RUN} --name seatrial-{secrets.token_hex(6)} $rdma $imex {passed}"
            f" -- {quote(self.image)} -c {quote(script)} sh {quote(self.python)} {words}\n"
        )


@cache
def source_of(payload: str) -> str:
    """Return the payload as one file, with each import of another payload module replaced by that module's source."""
    included = set()

    def text_of(module: str) -> str:
        if module in included:
            return ""
        included.add(module)
        if module == "ptx":  # Compressed, since a command is limited to 120 KiB.
            packed = base64.b64encode(zlib.compress(PTX, 9)).decode()
            return f'import base64, zlib\nPTX = zlib.decompress(base64.b64decode("{packed}"))\n'
        text = resources.files("seatrial.load.payloads").joinpath(f"{module}.py").read_text(encoding="utf-8")
        if module != payload:
            text = text.replace("from __future__ import annotations\n", "")
        return _PAYLOAD_IMPORT.sub(lambda found: text_of(found[1]), text)

    return text_of(payload)
