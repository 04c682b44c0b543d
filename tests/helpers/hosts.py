"""The one host builder: describe hosts as data and judge a check on them, with no lab and no subprocess.

    result = judge_host("gpu.count", Host({"gpu_query": xml}, expect={"gpu.count": 8}))
    assert_result(result, "fail", "Expected 8 GPUs")

`described`, `listings` and `gpu_hosts` make `Host`s with the usual data of their subjects filled in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from seatrial.checks import Fleet, HostView, judge
from seatrial.checks.expectations import Mode
from seatrial.checks.trials import LoadLog
from seatrial.core.model import Evidence, HostEvidence, Target, Trial
from seatrial.core.structs import replace
from seatrial.run.catalogue import built_in_checks

HOUR, DAY = 3600, 86400
NOW = 1_800_000_000


@dataclass(frozen=True)
class Host:
    #: Each probe's stdout, or its `Evidence`.
    probes: Mapping[str, str | Evidence] = field(default_factory=dict)
    #: Fixture values, used in place of what the probes would give.
    given: Mapping[str, object] = field(default_factory=dict)
    #: The host's `expect:` in the inventory.
    expect: Mapping[str, object] = field(default_factory=dict)
    #: The same host in the previous run, `seconds_ago`.
    earlier: "Host | None" = None
    seconds_ago: float = HOUR
    #: By default h1, h2 ... in the order that the hosts are passed.
    name: str | None = None
    #: Other fields of `Target`, such as load, profile and waivers.
    target: Mapping[str, object] = field(default_factory=dict)
    collected_at: float = NOW
    #: Why collection ended early.
    error: str | None = None

    def evidence(self):
        probes = {name: Evidence(out) if isinstance(out, str) else out for name, out in self.probes.items()}
        baseline = self.earlier and replace(self.earlier, collected_at=self.collected_at - self.seconds_ago).evidence()
        return HostEvidence(probes, self.error, collected_at=self.collected_at, baseline=baseline)


def find_check(check):
    """Accept a built-in check's id or a `Check`."""
    return built_in_checks()[check] if isinstance(check, str) else check


def views_of(*hosts, checks=(), trials: Sequence[Trial] | LoadLog = (), **mode):
    """One view per host, all in one fleet. `checks` are those in the run, and `trials` are the log of every load."""
    built_in_checks()  # Registers the probes and fixtures.
    by_name = {host.name or f"h{number}": host for number, host in enumerate(hosts, 1)}
    assert len(by_name) == len(hosts), "two hosts have the same name"
    evidence = {name: host.evidence() for name, host in by_name.items()}
    fleet = Fleet(
        [Target(name, expect=host.expect, **host.target) for name, host in by_name.items()],
        evidence.get,
        map(find_check, checks),
        mode=Mode(**mode),
        log_of=lambda load: trials if isinstance(trials, LoadLog) else LoadLog(trials),
    )
    views = {name: HostView(fleet, fleet.targets[name], evidence[name], host.given) for name, host in by_name.items()}
    for name, host in by_name.items():
        if "profile" in host.given:
            views[name].profile = host.given["profile"]
    fleet.view = views.__getitem__
    return list(views.values())


def judge_hosts(check, *hosts, checks=(), **options):
    """The check's result on each host. `checks` names others in the run, which may block it."""
    return [judge(find_check(check), view) for view in views_of(*hosts, checks=[check, *checks], **options)]


def judge_host(check, host, *peers, checks=(), **options):
    """The check's result on `host`. The options are `trials` and the fields of `Mode`, such as `acceptance=True`."""
    return judge(find_check(check), views_of(host, *peers, checks=[check, *checks], **options)[0])


def fixture_value(name, host, *peers, **options):
    """A fixture's value on `host`. Raises `NoVerdict` as the fixture does."""
    return views_of(host, *peers, **options)[0].get(name)


def assert_result(result, status, *words):
    """Assert that the result has this status, contains these words, and has a remedy for each warning or failure."""
    text = " | ".join([result.detail, *(str(value) for f in result.findings for value in vars(f).values() if value)])
    assert result.status == status, text
    assert [word for word in words if word not in text] == [], text
    assert "internal error" not in text
    assert all(finding.remedy for finding in result.findings if finding.severity != "unknown"), text
