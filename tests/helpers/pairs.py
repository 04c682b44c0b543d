"""Runs the product's planning and rules for tests between pairs, on values that a test supplies."""

from benchmarks.localisation import FakeSession, all_together
from seatrial.checks import Expect, Expected, Findings, Fleet, Trials
from seatrial.checks.expectations import Mode
from seatrial.checks.trial_result import Sample, Symptom, TrialResult
from seatrial.checks.trials import LoadLog
from seatrial.core.model import HostEvidence, Target
from seatrial.core.structs import replace
from seatrial.inventory.profiles import built_in_profiles
from seatrial.load.pairs.ports import Port
from seatrial.load.pairs.results import PairResults
from seatrial.load.pairs.rounds import Measured, run_rounds
from seatrial.suites.fabric.test_rdma import WRITE_BANDWIDTH
from seatrial.suites.rules.pairs import report_bad_links

FLOOR = Expected(360, "the rate")


def names(count):
    return [f"n{number:02}" for number in range(1, count + 1)]


def expect_of(profile=None, load=None, nightly=False, **keys):
    target = Target("host", expect={f"fabric.{name}": value for name, value in keys.items()}, load=load or {})
    return Expect(target, Mode(nightly=nightly), lambda: built_in_profiles().get(profile))


class RecordingSession(FakeSession):
    width = 1000

    def __init__(self, hosts, **target):
        self.fleet = Fleet([Target(host, **target) for host in hosts], lambda host: HostEvidence())
        self.trials = []

    def record(self, hosts, setup, outputs):
        self.trials.append(super().record(hosts, setup, outputs))
        return self.trials[-1]

    def judged(self, limit):
        """Each host's `Findings`."""
        log, found = LoadLog(self.trials), {}
        for host in log.by_host:
            report_bad_links(
                Trials(host, log, self.fleet), limit, found.setdefault(host, Findings()), remedy="Check the port."
            )
        return found


def read(trial):
    """A trial's `seen` is a sample for both hosts, a Symptom, or a list of those."""
    seen = trial.setup["seen"] if isinstance(trial.setup["seen"], list) else [trial.setup["seen"]]
    samples = [Sample(h, one, f"{one} seen") for one in seen if not isinstance(one, Symptom) for h in trial.hosts]
    return TrialResult(samples, [one for one in seen if isinstance(one, Symptom)])


LIMIT = replace(WRITE_BANDWIDTH, read=read)


def run_pairs(count, seen, *, rails=2, absent=(), bound=FLOOR, limit=LIMIT):
    """`seen` gives a link's result from its ends, each as "n01 r0". It returns the finished `RecordingSession`."""
    session = RecordingSession(names(count))
    ports = {
        f"r{r}": [Port(host, f"r{r}", f"r{r}") for host in names(count) if f"{host} r{r}" not in absent]
        for r in range(rails)
    }

    def measure_pair(session, pairs, limit):
        return [Measured({}, bound, {"seen": seen({" ".join(p.near.end), " ".join(p.far.end)})}) for p in pairs]

    run_rounds(session, ports, PairResults(limit), measure_pair)
    return session


def run_together(count, seen, rails=4):
    """As `run_pairs`, with all rails at once. `seen` also takes the number of rails that are busy."""
    session = RecordingSession(names(count))
    ports = {f"r{r}": [Port(host, f"r{r}", f"r{r}") for host in names(count)] for r in range(rails)}

    def measure_pair(session, pairs, limit):
        links = ({" ".join(pair.near.end), " ".join(pair.far.end)} for pair in pairs)
        return [Measured({}, FLOOR, {"seen": seen(link, len(pairs))}) for link in links]

    run_rounds(session, ports, PairResults(LIMIT), measure_pair, batch=all_together)
    return session


def slow(*ends, speed=200):
    return lambda link: speed if link.intersection(ends) else 390


def verdicts(found):
    """{host: ["fail r0", ...]}, for the hosts that have findings."""
    return {host: [f"{f.severity} {f.component}" for f in own.items] for host, own in found.items() if own.items}
