"""Whether one host can log in to another, as mpirun must."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from shlex import join, quote

from msgspec import Struct

from seatrial.core.model import Evidence
from seatrial.core.regex import regex

#: Never prompt, and leave known_hosts unchanged.
OPTIONS = "-o BatchMode=yes -o ConnectTimeout=8 -o UpdateHostKeys=no -o CheckHostIP=no -o ControlPath=none"
TIMEOUT = 50
_REACHED = regex(r"^reached (\S+)$", re.MULTILINE)


class Contact(Struct, frozen=True):
    """How other hosts reach a host."""

    #: Its host name, then its addresses. Keys may have been set up for any one of them.
    names: Sequence[str]
    #: Its management address, or failing that its name.
    address: str
    boot_id: str | None
    #: The interface that has its management address.
    interface: str | None = None


def login_rounds(ring: Sequence[str]) -> list[list[tuple[str, str]]]:
    """Two rounds of logins: each host to the next one, and then to the one after that."""
    return [[(near, ring[(n + gap) % len(ring)]) for n, near in enumerate(ring)] for gap in (1, 2) if gap < len(ring)]


def command(far: Contact) -> str:
    """Tries each name in turn. The boot id shows that a name does not lead to some other machine."""
    return f"""for name in {join(far.names)}; do
    ssh -n {OPTIONS} -- "$name" cat /proc/sys/kernel/random/boot_id | grep -q {quote(far.boot_id or ".")} &&
        {{ echo "reached $name"; exit; }}
done
exit 1"""


def reached_by(evidence: Evidence) -> str | None:
    found = _REACHED.search(evidence.stdout)
    return found[1] if found and not evidence.cut_off else None


def setup_hint(near: str, far: str) -> str:
    return (
        f"mpirun needs passwordless SSH between the hosts, with known host keys. On {near}, run "
        f"`ssh-keygen -t ed25519` if it has no key, then `ssh-copy-id {far}`."
    )


def refusing_hosts(tried: Mapping[tuple[str, str], Evidence]) -> set[str]:
    """The hosts that nobody reached, and that were tried by a host which did reach another."""
    worked = [login for login, evidence in tried.items() if reached_by(evidence)]
    working_clients, reached = {near for near, _ in worked}, {far for _, far in worked}
    return {far for near, far in tried if near in working_clients} - reached
