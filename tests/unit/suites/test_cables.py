"""The rules for mlxlink, on a host and on saved output."""

import pytest

from seatrial.core.model import Evidence
from seatrial.run.inspection import inspect_text
from tests.helpers.described import DOWN, host, ib, results, table
from tests.helpers.hosts import assert_result, find_check
from tests.helpers.needs import GOLDEN

HEALTHY = (GOLDEN / "mlxlink/ndr-healthy.txt").read_text()


def link_text(changes):
    """A healthy link's output with other values in some fields; None takes the line out."""
    lines = {line.partition(":")[0].strip(): line for line in HEALTHY.splitlines()}
    assert changes.keys() <= lines.keys()
    lines |= {name: "" if value is None else f"{name} : {value}" for name, value in changes.items()}
    return "\n".join(lines.values())


def cabled(*changes, **more):
    text = "".join(f"== mlx5_{n}\n{link_text(each)}\n" for n, each in enumerate(changes))
    return host(*map(ib, range(len(changes))), mlxlink_output=Evidence(text), **more)


SYMBOL, EFFECTIVE, RAW = "Symbol BER", "Effective Physical BER", "Raw Physical BER"
BAD_SIGNAL = {"Status Opcode": 15, "Recommendation": "Bad signal integrity"}
LOCKED, UNLOCKED = "Lockdown: none [integrity] confidentiality\n", "Lockdown: [none] integrity confidentiality\n"
REFUSED = '== mlx5_0\n\x1b[31m \n-E- Failed to open device: "0000:10:00.0", Operation not permitted\n\x1b[0m \n'
SEMAPHORE = "write counter to semaphore: Operation not permitted\n"
NO_MODULE = f"== mlx5_0\n{HEALTHY.partition('Module Info')[0]}Showing Module Info raised the following exception: X\n"
LAX = {"rdma.max_ber": 1e-8, "rdma.warn_ber": 1e-8}
test_ber = table("rdma.ber", {
    "at the limits": (cabled({SYMBOL: "1E-15", EFFECTIVE: "1E-10", RAW: "1E-5"}), "pass", "symbol_ber", "raw_ber"),
    "above NVIDIA's level": (cabled({SYMBOL: "2E-15", "Symbol Errors": 138}), "warn", "1e-15 or less"),
    "at InfiniBand's limit": (cabled({SYMBOL: "1E-12"}), "warn", "symbol BER"),
    "two errors are no rate": (cabled({SYMBOL: "7E-15", "Symbol Errors": 2}), "pass"),
    "three are": (cabled({SYMBOL: "1E-14", "Symbol Errors": 3}), "warn"),
    "a laxer site": (cabled({SYMBOL: "9E-13"}, expect={"rdma.warn_ber": 1e-12}), "pass"),
    "often retransmitted": (cabled({EFFECTIVE: "1E-7"}), "warn", "effective BER 1e-10 or less", "effective_ber"),
    "Ethernet": (cabled({SYMBOL: None, EFFECTIVE: "3E-14", "Effective Physical Errors": 900}), "warn", "effective"),
    "a laxer Ethernet site": (cabled({SYMBOL: None, EFFECTIVE: "1E-9"}, expect=LAX), "pass"),
    "Secure Boot": (host(ib(0), mlxlink_output=Evidence(LOCKED + REFUSED)), "skip", "mstflint_access"),
    "no Secure Boot": (host(ib(0), mlxlink_output=Evidence(UNLOCKED + REFUSED)), "unknown", "newer MFT"),
    "Secure Boot in an old run": (host(ib(0), mlxlink_output=Evidence(REFUSED + SEMAPHORE)), "skip", "Secure Boot"),
    "Secure Boot with the module": (host(ib(0), mlxlink_output=Evidence(f"{LOCKED}== mlx5_0\n{HEALTHY}")), "pass"),
    "another error": (host(ib(0), mlxlink_output=Evidence(f"{LOCKED}== mlx5_0\n-E- Not supported\n")), "unknown"),
    "neither tool": (host(ib(0), mlxlink_output=Evidence(returncode=127)), "skip", "needs_tool", "mstflint"),
    "symbol errors": (cabled({}, {SYMBOL: "2E-12", RAW: "2E-5", **BAD_SIGNAL}), "fail", "2e-12 on mlx5_1"),
    "retransmitted": (cabled({EFFECTIVE: "1E-10"}), "pass"),
    "no retransmission": (cabled({SYMBOL: "N/A", EFFECTIVE: "1E-10"}), "fail", "effective BER"),
    "raw errors": (cabled({RAW: "2E-5"}), "warn", "raw BER"),
    "no raw rate": (cabled({RAW: "N/A"}), "pass"),
    "a stricter site": (cabled({SYMBOL: "1E-14"}, expect={"rdma.max_ber": 1e-15}), "fail", "the inventory"),
    "a bad signal that is clean": (cabled({**BAD_SIGNAL, RAW: "9E-8"}), "pass"),
    "a bad signal": (cabled({**BAD_SIGNAL, RAW: "1E-7"}), "warn", "Bad signal integrity"),
    "another diagnosis": (cabled({"Status Opcode": 14, "Recommendation": "Remote faults detected"}), "warn"),
    "a diagnosis alone": (cabled({SYMBOL: "N/A", EFFECTIVE: "N/A", RAW: "N/A", **BAD_SIGNAL}), "warn"),
    "went down": (cabled({"State": "Polling", **BAD_SIGNAL, RAW: "1E-3"}), "fail", "Polling"),
    "left to other checks": (cabled({"Speed": "IB-SDR", "Link Down Counter": 200}), "pass"),
    "no rates": (cabled({SYMBOL: "N/A", EFFECTIVE: "N/A"}), "unknown"),
    "refused": (host(ib(0), mlxlink_output=Evidence("== mlx5_0\n-E- Failed to open device\n")), "unknown", "-E-"),
    "left out": (host(ib(0), ib(1), mlxlink_output=Evidence(f"== mlx5_0\n{HEALTHY}")), "unknown", "mlx5_1"),
    "a virtual function": (host(ib(0, is_virtual=True), mlxlink_output=Evidence()), "skip", "unsupported"),
    "no link": (host(ib(0, **DOWN), mlxlink_output=Evidence()), "skip", "not_applicable"),
})  # fmt: skip


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({**BAD_SIGNAL, RAW: "9E-8"}, "warn", "watch it"),
        ({"Link Down Counter": 10}, "pass", ""),
        ({"Link Down Counter": 11}, "warn", "is flapping"),
        ({"Speed": "IB-HDR", "Supported Cable Speed": "0x41 (HDR,SDR)"}, "pass", ""),
        ({"State": None}, "pass", ""),
        ({SYMBOL: "N/A", EFFECTIVE: "N/A"}, "pass", ""),
    ],
)
def test_ber_in_saved_output(changes, status, words):
    (result,) = inspect_text(link_text(changes), checks=[find_check("rdma.ber")]).results
    assert_result(result, status, words)
    assert len(result.findings) <= 1


HEAT, LIGHT = "Temperature [C]", "Rx Power Current [dBm]"
COPPER = {HEAT: "0 [0..0]", "Voltage [mV]": "N/A", LIGHT: "N/A", "Tx Power Current [dBm]": "N/A"}
test_transceiver = table("rdma.transceiver", {
    "warm": (cabled({HEAT: "75 [-10..80]"}), "pass", "temperature_c', value=75"),
    "near its limit": (cabled({HEAT: "80 [-10..80]"}), "warn", "MT2314FT00001"),
    "too hot": (cabled({HEAT: "81 [-10..80]"}), "fail", "fans"),
    "dim": (cabled({LIGHT: "-8,-8.1,0,0 [-8..6]"}), "fail", "-8.1 on lane 1 of mlx5_0"),
    "dark lanes out of use": (cabled({"Width": "2x", LIGHT: "5,1,-40,-40 [-8..6]"}), "pass"),
    "copper": (cabled(COPPER), "skip"),
    "refused": (host(ib(0), mlxlink_output=Evidence(REFUSED)), "unknown", "blocked_by='rdma.ber'"),
    "one refused": (host(ib(0), ib(1), mlxlink_output=Evidence(f"{REFUSED}== mlx5_1\n{HEALTHY}")), "unknown", "mlx5_0"),
    "no module section": (host(ib(0), mlxlink_output=Evidence(NO_MODULE)), "unknown", ": X", "blocked_by=None"),
})  # fmt: skip

test_transceiver_firmware = table("rdma.transceiver_firmware", {
    "refused": (host(ib(0), mlxlink_output=Evidence(REFUSED)), "unknown", "blocked_by='rdma.ber'"),
})  # fmt: skip


def test_a_faulty_link_that_is_cut_off_never_passes():
    text = "== mlx5_0\n" + link_text({SYMBOL: "3E-10"})
    for end in range(0, len(text), 7):
        cut = host(ib(0), mlxlink_output=Evidence(text[:end]))
        assert results("rdma.ber", [cut])[0].status != "pass", text[:end]


def test_only_a_temperature_is_measured_as_one():
    assert [entry.value for entry in results("rdma.transceiver", [cabled({})])[0].measurements] == [51]


def test_each_rate_is_recorded_with_its_own_limit():
    ceilings = {entry.name: entry.ceiling for entry in results("rdma.ber", [cabled({})])[0].measurements}
    assert ceilings == {"symbol_ber": 1e-12, "effective_ber": 1e-10, "raw_ber": 1e-5}
