"""Runs servers and clients on the rails between two hosts: several at once, over one connection to each host."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

from seatrial.core.model import Evidence
from seatrial.core.structs import replace
from seatrial.load import Planning, Session
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.rounds import Batch, Pair
from seatrial.load.servers import LISTENING, START_SECONDS, serve_and_call

#: Each rail's server listens on this TCP port plus its number.
FIRST_TCP_PORT = 18530
_EXIT = "seatrial: exit "
#: Take a port, or a sender and a receiver, and then the TCP port.
Server = Callable[[Port, int], str]
Client = Callable[[Port, Port, int], str]


def unshared(planning: Planning, cpus_per_rail: int, needs: Callable[[Pair], Iterable[Hashable]]) -> Batch:
    """Batch the links that need nothing in common, as far as both hosts have CPUs for them."""

    @cache
    def most_on(host: str) -> int:
        cpus = planning.fleet.view(host).optional("cpus")
        return len(cpus.online) // cpus_per_rail if cpus else 1

    def batch(pairs: Sequence[Pair]) -> list[list[int]]:
        most = min(most_on(pairs[0].near.host), most_on(pairs[0].far.host))
        groups: list[tuple[list[int], set[Hashable]]] = []
        for index, needed in enumerate(set(needs(pair)) for pair in pairs):
            group = next((group for group in groups if len(group[0]) < most and group[1].isdisjoint(needed)), None)
            if group is None:
                groups.append(group := ([], set()))
            group[0].append(index)
            group[1].update(needed)
        return [indices for indices, _ in groups]

    return batch


def cards(pair: Pair) -> list[Hashable]:
    return [pair.near.card, pair.far.card]


def run_links(
    session: Session, pairs: Sequence[Pair], server: Server, client: Client, tcp_port: int, timeout: float
) -> list[dict[str, Evidence]]:
    """Each host sends in turn. A link's outputs are numbered by sender: "0 client", "0 server", "1 client" ...

    `tcp_port` is for a link that is measured alone.
    """
    outputs: list[dict[str, Evidence]] = [{} for _ in pairs]
    for direction, links in enumerate(([(p.near, p.far) for p in pairs], [(p.far, p.near) for p in pairs])):
        if len(links) > 1:
            ran = _all_at_once(session, links, server, client, timeout)
        else:
            [(sender, receiver)] = links
            serve, call = server(receiver, tcp_port), client(sender, receiver, tcp_port)
            ran = [serve_and_call(session, receiver.host, serve, sender.host, call, timeout)]
        for of_link, by_role in zip(outputs, ran, strict=True):
            of_link |= {f"{direction} {role}": evidence for role, evidence in by_role.items()}
    return outputs


def _all_at_once(
    session: Session, links: Sequence[tuple[Port, Port]], server: Server, client: Client, timeout: float
) -> list[dict[str, Evidence]]:
    servers = [_served(number, server(receiver, FIRST_TCP_PORT + number)) for number, (_, receiver) in enumerate(links)]
    with session.start(links[0][1].host, "\n".join([*servers, "wait"]), START_SECONDS + 2 * timeout) as job:
        for number in range(len(links)):
            job.wait_for(f"server {number} ", START_SECONDS + timeout)
        # A port that another program holds is sent nothing.
        ready = [number for number in range(len(links)) if job.wait_for(f"server {number} listens", 0)]
        clients = [labelled(n, f'({client(*links[n], FIRST_TCP_PORT + n)}); echo "{_EXIT}$?"') for n in ready]
        called = session.run(links[0][0].host, "\n".join([*clients, "wait"]), timeout)
        served = job.stop()
    return [{"client": _of_client(called, n)} if n in ready else {"server": served} for n in range(len(links))]


def _served(number: int, server: str) -> str:
    return f"""({server}) | {{
state=ended
while read -r line; do [ "$line" != '{LISTENING}' ] || {{ state=listens; break; }}; done
echo "server {number} $state"
cat >/dev/null
}} &"""


def labelled(number: int, command: str) -> str:
    """POSIX sh that starts the command in the background, with the number before each line of its stdout."""
    return f"""{{ {command}; }} | awk '{{ print "{number}", $0; fflush() }}' &"""


def section(evidence: Evidence, number: int) -> Evidence:
    """The output of one `labelled` command."""
    label = f"{number} "
    lines = (line.removeprefix(label) for line in evidence.stdout.splitlines(True) if line.startswith(label))
    return replace(evidence, stdout="".join(lines))


def _of_client(called: Evidence, number: int) -> Evidence:
    """All clients share stderr, so one that ended well gets none of it."""
    own = section(called, number)
    stdout, _, code = own.stdout.rpartition(_EXIT)
    if not code.strip().isdigit():
        return replace(own, cut_off=own.cut_off or "ended with no exit status")
    return replace(own, stdout=stdout, stderr=own.stderr if int(code) else "", returncode=int(code), cut_off=None)
