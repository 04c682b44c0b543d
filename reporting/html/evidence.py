"""As much raw evidence as a page can bear, that of the findings first."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.core.masking import mask
from seatrial.core.model import Health
from seatrial.reporting import layout
from seatrial.reporting.records import DAMAGE, from_json
from seatrial.reporting.results import Results

MAX_CHARACTERS = 8_000_000
MAX_HEALTHY_CHARACTERS = 2_000_000
MAX_OUTPUT_CHARACTERS = 200_000
MAX_HOSTS_WITH_FINDINGS = 1_000
#: What an entry costs beside its text.
_ENTRY_CHARACTERS = 80
#: Evidence that is missing or damaged has been judged already, as unknown; the page does without it.
_DAMAGE = (OSError, *DAMAGE)


class _Output(NamedTuple):
    #: The probe or the load, as `Results.reads` names it.
    source: str
    #: For a load: which of its trials, which command of that trial, and the host's part in it.
    trial: str
    command: str
    part: str
    ending: str
    #: The numbers of the two texts.
    stdout: int
    stderr: int


class _EvidenceStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.texts: dict[str, int] = {}
        #: Each host's outputs, by where they stand in the run's folder.
        self.by_host: dict[str, dict[tuple[str, int, str], _Output]] = defaultdict(dict)
        self.room = MAX_CHARACTERS

    def fill(self, hosts: Sequence[str], wants: Callable[[str, str], bool] = lambda host, source: True) -> None:
        """Probes take at most three quarters of the room, so that the loads' output has some."""
        kept_for_loads, taken = self.room // 4, set()
        for host in hosts:
            if self.room <= kept_for_loads:
                break
            taken.add(host)
            with contextlib.suppress(*_DAMAGE):
                for name, output in from_json(layout.evidence_path(self.folder, host).read_bytes())["probes"].items():
                    if wants(host, name):
                        self._add(host, (name, 0, ""), output)
        for path in sorted((self.folder / layout.LOAD).glob("*.ndjson")):
            if members := {host for host in taken if wants(host, path.stem)}:
                with contextlib.suppress(*_DAMAGE):
                    self._add_trials(path, members)

    def _add_trials(self, path: Path, hosts: set[str]) -> None:
        with path.open("rb") as lines:
            for number, trial in enumerate(filter(None, (from_json(line).get("trial") for line in lines))):
                parts = dict(zip(trial["hosts"], trial["setup"].get("parts", ()), strict=False))
                title = _title(trial)
                for host in filter(hosts.__contains__, trial["hosts"]):
                    if self.room <= 0:
                        return
                    for name, output in trial["outputs"].items():
                        names = (title, _command(name, trial["hosts"]), str(parts.get(host, "")))
                        self._add(host, (path.stem, number, name), output, names)

    def _add(
        self,
        host: str,
        place: tuple[str, int, str],
        output: Mapping[str, Any],
        names: tuple[str, str, str] = ("", "", ""),
    ) -> None:
        if place in self.by_host[host]:
            return
        ending = output["cut_off"] or f"exit {output['returncode']}"
        if output["not_run"]:
            ending = "not installed" if output["not_run"] == "tool" else "not run: needs root"
            ending = output.get("cause") or ending
        self.room -= _ENTRY_CHARACTERS + sum(map(len, names))
        texts = self._number(output["stdout"]), self._number(output["stderr"])
        self.by_host[host][place] = _Output(place[0], *names, ending, *texts)

    def _number(self, text: str) -> int:
        most = max(min(MAX_OUTPUT_CHARACTERS, self.room), 200)
        if len(text) > most:
            gap = f"\n[... {len(text) - most} characters are only in the run's folder ...]\n"
            text = text[: most // 2] + gap + text[-most // 2 :]
        text = mask(text)  # The first release stored evidence unmasked.
        if text not in self.texts:
            self.room -= len(text)
        return self.texts.setdefault(text, len(self.texts))


def _title(trial: Mapping[str, Any]) -> str:
    hosts, setup = trial["hosts"], trial["setup"]
    members = ", ".join(hosts[:4]) + (f" and {len(hosts) - 4} more" if len(hosts) > 4 else "")
    words = [members, *(f"{key} {setup[key]}" for key in ("rail", "operation", "round") if key in setup)]
    return ", ".join([*words, f"{setup['together']} rails at once"] if "together" in setup else words)


def _command(name: str, hosts: Sequence[str]) -> str:
    """A test of a pair stores "0 client" and "0 server" for the direction in which its first host sends."""
    if len(hosts) == 2 and (end := re.fullmatch("([01]) (client|server)", name)):
        return f"{hosts[int(end[1])]} to {hosts[1 - int(end[1])]}, {end[2]}"
    return name


def _behind_findings(results: Results, host: str) -> set[str]:
    verdicts = results.verdicts[host].items()
    return {
        source for check, v in verdicts if v.findings and not v.blocked_by for source in results.reads.get(check, ())
    }


def raw_evidence(results: Results, worst_first: Sequence[str]) -> dict[str, Any]:
    """First what the findings rest on, then the rest of the faulty hosts' output, then the healthy hosts'."""
    store = _EvidenceStore(results.path)
    if results.path.is_dir():
        sources = ((host, read) for host in worst_first if (read := _behind_findings(results, host)))
        behind = dict(islice(sources, MAX_HOSTS_WITH_FINDINGS))
        store.fill(list(behind), lambda host, source: source in behind[host])
        store.fill([host for host in worst_first if results.summary.health(host) is not Health.OK])
        store.room = min(store.room, MAX_HEALTHY_CHARACTERS)
        store.fill([host for host in worst_first if results.summary.health(host) is Health.OK])
    evidence = [(host, list(outputs.values())) for host, outputs in store.by_host.items()]
    return {"texts": list(store.texts), "evidence": evidence}
