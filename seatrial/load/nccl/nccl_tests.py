"""Runs collectives with NVIDIA's nccl-tests, started by mpirun or srun on one of the hosts."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from shlex import join, quote

from msgspec import Struct

from seatrial.checks import Expect
from seatrial.core.model import Evidence
from seatrial.core.regex import regex
from seatrial.load import Session
from seatrial.load.nccl.log import trimmed
from seatrial.load.nccl.steps import Step
from seatrial.load.pairs import settings, ssh
from seatrial.load.pairs.rounds import Measured
from seatrial.load.servers import START_SECONDS
from seatrial.load.stress.launch import shell_path
from seatrial.parsers import imex, slurm

TOOL = "nccl-tests"
_DEFAULT_FOLDERS = '"$HOME"/nccl-tests/build:/opt/nccl-tests/build:/opt/nccl_tests/build'
RANK_STARTED = regex(r"seatrial: rank (\d{1,9}) is on (\S+)")
_GUARDING = "seatrial: guarding"
_STEP_BYTES = 1024
#: MPI only bootstraps the ranks. With plain TCP, a fault in UCX cannot be mistaken for one in the fabric.
_MPI = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp", "OMPI_MCA_coll": "^hcoll,ucc"}
_MPIRUN = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm_rsh_args": ssh.OPTIONS,  # Open MPI 4
    "PRTE_MCA_plm_ssh_args": ssh.OPTIONS,  # Open MPI 5
}
#: The SLURM_* variables of an enclosing job must not affect ours.
_UNSET_SLURM = """for name in $(env | grep -o '^SLURM_[A-Za-z0-9_]*'); do [ $name = SLURM_CONF ] || unset $name; done"""
#: Enroot gives a container an IMEX channel only on request.
_IMEX_FOR_ENROOT = f"[ ! -e {imex.CHANNELS}/channel0 ] || export NVIDIA_IMEX_CHANNELS=${{NVIDIA_IMEX_CHANNELS-0}}"


def exports(env: Mapping[str, str]) -> str:
    return f"export {join(f'{name}={value}' for name, value in env.items())}" if env else ":"


def with_program(operation: str, script: str, expect: Expect) -> str:
    """A command that runs the script where a rank would run, with $program set to the test's path, or empty."""
    folder = expect.setting(settings.NCCL_TESTS)
    path = shell_path(folder) if folder else f'"$PATH":{_DEFAULT_FOLDERS}'
    script = f"""{exports(expect.setting(settings.NCCL_ENV))}
[ ! -d "$HOME"/nccl/build/lib ] || export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}$HOME"/nccl/build/lib
program=$(PATH={path}; command -v {operation}_perf_mpi || command -v {operation}_perf)
{script}"""
    return join([*expect.setting(settings.RANK_PREFIX).split(), "sh", "-c", script])


class NcclTests(Struct, frozen=True):
    #: What the launcher calls each host.
    names: Mapping[str, str]
    #: The options with which srun reaches our allocation or reservation. With none, mpirun starts the ranks.
    slurm_hold: Sequence[str] = ()

    @property
    def title(self) -> str:
        return f"{TOOL}, started by {'srun' if self.slurm_hold else 'mpirun'}"

    def run(self, session: Session, steps: Sequence[Step]) -> list[Measured]:
        return [Measured({TOOL: self._launch(session, step)}, step.floor, step.setup(TOOL)) for step in steps]

    def _launch(self, session: Session, step: Step) -> Evidence:
        head, mark = step.hosts[0], f"SEATRIAL_JOB={secrets.token_hex(8)}"
        command = self._command(step, mark, session.fleet.view(head).expect)
        with ExitStack() as stack:
            limit = step.deadline_seconds + 2 * START_SECONDS
            guards = [stack.enter_context(session.start(host, _guard(mark), limit)) for host in step.hosts]
            unguarded = next((guard for guard in guards if not guard.wait_for(_GUARDING, START_SECONDS)), None)
            evidence = unguarded.stop() if unguarded else session.run(head, command, step.deadline_seconds)
            for guard in guards:
                guard.ask_to_stop()
        return trimmed(evidence)

    def _command(self, step: Step, mark: str, expect: Expect) -> str:
        ranks = with_program(step.operation, _rank_script(step, mark), expect)
        names, count = [self.names[host] for host in step.hosts], step.ranks_per_host
        if self.slurm_hold:
            shape = [f"--nodelist={','.join(names)}", f"--nodes={len(names)}", f"--ntasks-per-node={count}"]
            options = ["--job-name=seatrial", f"--immediate={START_SECONDS}", "--kill-on-bad-exit=1", "--cpu-bind=none"]
            words = ["srun", *self.slurm_hold, *shape, f"--ntasks={step.world_size}", *options]
            words += expect.setting(settings.SRUN_OPTIONS).split()
            return f"{slurm.FIND_COMMANDS}\n{_UNSET_SLURM}\n{_IMEX_FOR_ENROOT}\ncd /\nexec {join(words)} {ranks}"
        # mpirun knows its own host by its host name, and would log in to any other name for it.
        slots = ",".join(f"{name}:{count}" for name in (step.members[0].hostname, *names[1:]))
        interfaces = dict.fromkeys(filter(None, (m.env.get("OMPI_MCA_btl_tcp_if_include") for m in step.members)))
        only = {"OMPI_MCA_oob_tcp_if_include": ",".join(interfaces)} if interfaces else {}
        env = exports(_MPIRUN | only | expect.setting(settings.NCCL_ENV))
        words = [expect.setting(settings.MPIRUN), "-np", str(step.world_size), "-H", slots, "--bind-to", "none"]
        return f"{_UNSET_SLURM}\n{env}\ncd /\nexec {join(words)} {ranks}"


def _guard(mark: str) -> str:
    """Ranks are not in our process group, and a hung one outlives its launcher. Kill them by an environment marker."""
    return f"""sweep() {{
    for file in $(grep -lszx {mark} /proc/[0-9]*/environ); do file=${{file%/*}}; kill -9 ${{file##*/}}; done 2>/dev/null
    exit
}}
trap sweep TERM
echo '{_GUARDING}'
sleep 2147483 & wait
sweep"""


def _rank_script(step: Step, mark: str) -> str:
    hosts_by_env = defaultdict(list)
    for member in step.members:
        env = {**_MPI, "CUDA_DEVICE_ORDER": "PCI_BUS_ID", **member.env}
        env.pop("LD_LIBRARY_PATH", None)  # It is set already, and may have grown.
        hosts_by_env[exports(env)].append(quote(member.hostname))
    commonest = max(hosts_by_env, key=lambda line: len(hosts_by_env[line]))
    cases = "".join(
        f"{'|'.join(hostnames)}) {line} ;;\n" for line, hostnames in hosts_by_env.items() if line != commonest
    )
    # Each row gives two timings. Rows of nearly one size are how every version can be made to repeat itself.
    largest = step.size_bytes + _STEP_BYTES * ((step.loops - 1) // 2)
    return f"""export {mark}
echo "seatrial: rank ${{OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}} is on $(uname -n)"
{step.members[0].set_up}case $(uname -n) in
{cases}*) {commonest} ;;
esac
ulimit -c 0
exec "$program" -b {step.size_bytes} -e {largest} -i {_STEP_BYTES} -g 1 -w 2 -n 2 -c 1"""
