"""Less evidence is never greener: a recorded faulty fleet is robbed at random, and every verdict is read together."""

import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from seatrial.core.model import Shard
from seatrial.core.structs import replace
from seatrial.reporting.campaign import Campaign
from seatrial.reporting.results import Results
from seatrial.reporting.verdict import certificate_title
from seatrial.run.catalogue import find_check
from seatrial.run.folder import RunFolder
from tests.helpers.made_up import seatrial
from tests.lab import Lab, Machine, fleet
from tests.lab.platforms import PLATFORMS

#: Each fault, and the check that catches it.
FAULTS = {
    "ecc_errors": "gpu.ecc",
    "missing_gpu": "gpu.count",
    "gpu_off_the_bus": "gpu.lost",
    "full_disk": "storage.space",
    "stopped_fan": "system.bmc_sensors",
    "gsp_timeout": "kernel.xid",
    "missing_adapter": "rdma.count",
}
PEERS = ("peer1", "peer2")


@dataclass
class Recording:
    manifest: object = field(repr=False)
    evidence: dict = field(repr=False)


@pytest.fixture(scope="module")
def recording():
    machines = [Machine(name, number, rails=2) for number, name in enumerate(PEERS, 1)]
    machines += [Machine(name.replace("_", "-"), n, rails=2).plant(name) for n, name in enumerate(FAULTS, 3)]
    with Lab(machines) as lab:
        contract = ("--expect", "gpu.count=8", "--expect", "rdma.count=2")
        run = lab.run("-m", "acceptance and host", "-k", "not ib.", "--sudo", *contract)
        assert {host: run.complaints(host.replace("_", "-")).get(check) for host, check in FAULTS.items()} == (
            dict.fromkeys(FAULTS, "fail")
        )
        folder = RunFolder(run.folder)
        return Recording(folder.manifest(), {machine.name: folder.evidence(machine.name) for machine in machines})


def without_probes(evidence, names):
    return replace(evidence, probes={name: probe for name, probe in evidence.probes.items() if name not in names})


def without_tools(evidence, tools):
    def uninstalled(probe):
        return replace(probe, stdout="", stderr="", returncode=None, not_run="tool")

    return replace(evidence, probes={n: uninstalled(p) if p.tool in tools else p for n, p in evidence.probes.items()})


def cut_short(evidence, names):
    def cut(probe):
        return replace(probe, stdout=probe.stdout[: len(probe.stdout) // 3], cut_off="timed out")

    return replace(evidence, probes={n: cut(p) if n in names else p for n, p in evidence.probes.items()})


def without_devices(evidence, kinds):
    """Off the PCI bus and out of sysfs, with the tool that would have missed them."""
    listing = evidence.probes["pci_listing"]
    ids = {"gpus": "10DE:2330", "switches": "10DE:22A3", "adapters": "15B3:"}
    gone = {
        address for kind in kinds for address in re.findall(rf"devices/(\S+)/uevent:PCI_ID={ids[kind]}", listing.stdout)
    }
    assert gone or not kinds or "PCI_ID" not in listing.stdout
    lines = [line for line in listing.stdout.splitlines(keepends=True) if not any(a in line for a in gone)]
    probes = {**evidence.probes, "pci_listing": replace(listing, stdout="".join(lines))}
    if "adapters" in kinds:
        probes["rdma_listing"] = replace(probes["rdma_listing"], stdout="")
    return without_tools(replace(evidence, probes=probes), ["nvidia-smi"] if "gpus" in kinds else [])


def write_shards(folder, recording, evidence, expect):
    """One shard a host."""
    shards = []
    for index, host in enumerate(evidence, 1):
        (target,) = (target for target in recording.manifest.targets if target.name == host)
        target = replace(target, expect=expect(target), shard=Shard(index, len(evidence), len(evidence), "digest"))
        shards.append(shard := RunFolder(folder / f"shard{index}"))
        shard.write_manifest(replace(recording.manifest, targets=[target]))
        shard.write_evidence(host, evidence[host])
    return [shard.path for shard in shards]


@settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])
@given(data=st.data())
def test_less_evidence_is_never_greener(recording, data):
    fault = data.draw(st.sampled_from(sorted(FAULTS)), label="fault")
    host = fault.replace("_", "-")
    own = recording.evidence[host]

    def some(label, items, most):
        return data.draw(st.sets(st.sampled_from(sorted(items)), max_size=most), label=label)

    behind_the_fault = {probe.name for probe in find_check(FAULTS[fault]).probes}
    own = without_devices(own, some("devices", ["gpus", "switches", "adapters"], 3))
    # A probe that only reads files has no tool that could be absent.
    tools = {probe.tool for probe in find_check(FAULTS[fault]).probes if probe.tool}
    own = without_tools(own, some("tools", tools | {"ip"}, 2))
    own = cut_short(own, some("cut short", behind_the_fault, 1))
    own = without_probes(own, some("probes", behind_the_fault, 2) | some("other probes", own.probes, 4))
    keys = some("expectations", ["gpu.count", "rdma.count"], 2)
    evidence = {host: own, **{peer: recording.evidence[peer] for peer in PEERS}}
    with tempfile.TemporaryDirectory() as scratch:
        shards = write_shards(
            Path(scratch), recording, evidence, lambda t: {k: v for k, v in t.expect.items() if k not in keys}
        )
        kept = data.draw(st.sampled_from([shards, shards, shards, shards[1:], shards[:2], shards[2:]]), label="shards")
        done = seatrial("replay", *kept, "-o", joined := Path(scratch, "joined"))
        results, campaign = Results(joined), Campaign([joined])
        decision = results.summary.decide()

        assert done.exit_code in (1, 3), done.stdout
        assert (campaign.exit_code() in (1, 3), decision.is_accepted) == (True, False)
        assert certificate_title(decision, is_full=True).startswith("Not accepted")
        assert "No fault found" not in done.stdout
        assert json.loads((joined / "report.json").read_text())["exitcode"] != 0
        assert 'failures="0" errors="0"' not in (joined / "junit.xml").read_text()
        if done.exit_code == 3:
            assert decision.judged < decision.owed
        if kept == shards:
            assert results.summary.health(host) in ("CRITICAL", "UNKNOWN")
            assert campaign.standings[host].state != "accepted"
            assert [results.summary.health(peer) for peer in PEERS] == ["OK", "OK"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_healthy_fleet_is_green_and_accepted(platform, tmp_path):
    ordered = ("--expect", "gpu.count=0") if platform == "cpu" else ()
    ordered += ("--expect", "nvlink.trays=2") if platform in ("gb200", "gb300") else ()
    with Lab(fleet(2, platform), tmp_path) as lab:
        run = lab.run("-m", "acceptance and host", "--sudo", *ordered)
    assert (run.done.returncode, set(run.health.values())) == (0, {"OK"}), run.done.stdout
    assert Campaign([run.folder]).state == "accepted"
