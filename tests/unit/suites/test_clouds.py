"""Clouds: how each is recognised, and the rules for its network."""

import json
import subprocess

import pytest

from seatrial.checks.expectations import KEYS
from seatrial.core.errors import Unknown, Unsupported
from seatrial.core.model import Evidence, Trial
from seatrial.core.structs import replace
from seatrial.fixtures.fabric.nccl_advice import advise
from seatrial.inventory.clouds import known_clouds
from seatrial.load.nccl.pytorch import MARK
from seatrial.load.pairs.perftest import Perftest
from seatrial.load.pairs.rdma import write_floor
from seatrial.load.pairs.rounds import Nominal, Pair
from seatrial.load.plugins import PLUGINS
from seatrial.parsers.nccl.variables import parse as parse_variables
from seatrial.parsers.sysfs.rdma import RdmaPort
from seatrial.suites.fabric.test_rdma import WRITE_BANDWIDTH
from seatrial.suites.rules.nccl import pytorch
from tests.helpers.collectives import step
from tests.helpers.described import Earlier, host, ib, nic, pci, roce, table
from tests.helpers.hosts import HOUR, assert_result, fixture_value, judge_host, views_of
from tests.helpers.listings import environment
from tests.helpers.nccl_text import log

AZURE, OCI = {"asset_tag": "7783-7084-3265-9085-8269-3286-77"}, {"asset_tag": "OracleCloud.com"}
GOOGLE = {"vendor": "Google", "product": "Google Compute Engine"}
P5 = {"vendor": "Amazon EC2", "product": "p5.48xlarge"}
H100 = [pci(0x80 + n, "10de:2330", 0x0302, "nvidia") for n in range(8)]
H200 = [replace(gpu, id="10de:2335") for gpu in H100]
QUIET = dict.fromkeys(["rx_drops", "retrans_timeout_events"], 0)
PEERMEM = {"nvidia": {"taint": "POE"}, "nvidia_peermem": {}}


def machine(dmi, *parts, container=False, **values):
    plain = host(*parts, **values)
    given = plain.given | {"identity": replace(plain.given["identity"], **dmi), "routed_interfaces": set()}
    del given["profile"], given["environment"]
    probes = environment(container=container) | {"pci_path_listing": "", "gpu_access_listing": "end"}
    return replace(plain, given=given, probes=probes | {"perftest_help": "", "data_direct_listing": ""})


def efas(count=32, **first):
    port = RdmaPort("", 1, "ACTIVE", "LinkUp", 100, "Unknown", pci_id="1d0f:efa1", counters=QUIET)
    ports = [replace(port, device=f"rdmap{n}", pci_address=pci(n).address) for n in range(count)]
    return [replace(port, **first) for port in ports[:1]] + ports[1:]


def gvnics(count):
    interfaces = [nic(n, f"198.19.{n}.1/32", has_default_route=not n) for n in range(count)]
    return [*interfaces, *(pci(n, "1ae0:0042", 0x0200, "gve") for n in range(count))]


def roce_rails(count):
    return [part for n in range(count) for part in (roce(n, f"198.19.{n}.1"), nic(n, f"198.19.{n}.1/24"))]


@pytest.mark.parametrize(
    ("dmi", "parts", "name"),
    [
        (P5, [], "aws-p5"),
        (P5 | {"product": "p5e.48xlarge"}, [], "aws-p5"),
        (P5 | {"product": "p5en.48xlarge"}, [], "aws-p5en"),
        (P5 | {"product": "p5.4xlarge"}, [], "aws"),
        (GOOGLE, [*H100, *gvnics(9)], "gcp-a3-mega"),
        (GOOGLE, [*H100, *gvnics(8)], "gcp-a3-mega"),
        (GOOGLE, [*H100, *gvnics(5)], "gcp-a3-high"),
        (GOOGLE, [*H100[:4], *gvnics(1)], "gcp"),
        (GOOGLE, [*H200, *gvnics(2)], "gcp-a3-ultra"),
        (AZURE, H100, "azure-nd-v5"),
        (AZURE, H100[:2], "azure"),
        (OCI, H100, "oci-16-rails"),
        ({"vendor": "Microsoft Corporation", "product": "Virtual Machine"}, H100, None),
    ],
)
def test_a_cloud_is_known_by_dmi_and_pci(dmi, parts, name):
    cloud = fixture_value("detected_cloud", machine(dmi, *parts))
    assert (cloud and cloud.profile.name) == name


def test_every_value_is_of_a_known_key_and_has_a_source():
    views_of(host())
    for cloud in known_clouds():
        assert cloud.profile.expect.keys() <= KEYS.keys()
        assert all(cloud.profile.sources.values())
        assert cloud.plugin in (None, *PLUGINS)


def test_a_cloud_replaces_or_removes_the_profiles_values_and_the_inventory_comes_first():
    latency, floor = KEYS["fabric.latency_us"], KEYS["fabric.all_reduce_gbyte_s"]
    [own], [rented] = views_of(machine({}, *H100)), views_of(machine(P5, *H100))
    assert (own.expect(latency).value, rented.expect(latency)) == (5, None)
    assert (rented.expect(floor).value, rented.expect(floor).only_warns) == ({"2": 365}, True)
    assert rented.expect(KEYS["stress.host_device_gbyte_s"]).value < 14
    assert views_of(machine(P5, *H100, expect={latency.name: 30}))[0].expect(latency).value == 30


LAST_GVNIC_DOWN = [nic(8, "198.19.8.1/32", state="down"), pci(8, "1ae0:0042", 0x0200, "gve")]
test_rails = table(
    "net.rails",
    {
        "every EFA": (machine(P5, *H100, *efas()), "pass"),
        "one lost": (machine(P5, *H100, *efas(31)), "fail", "Expected 32 rails, but found 31", "for AWS to repair"),
        "created with four": (machine(P5, *H100, *efas(4)), "warn", "Create the machine with all"),
        "four on purpose": (machine(P5, *H100, *efas(4), expect={"net.rails": 4}), "pass"),
        "none, alone": (machine(P5, *H100), "skip"),
        "none, in a cluster": ([machine(P5, *H100)] * 2, "warn", "found 0"),
        "a pod's share": (machine(P5, *H100, *efas(30), container=True), "skip"),
        "nothing says that it is a pod": (host(ib(0), profile={"net.rails": 2}), "warn", "found 1"),
        "TCPXO with one down": (machine(GOOGLE, *H100, *gvnics(8), *LAST_GVNIC_DOWN), "fail", "found 7"),
        "TCPXO": (machine(GOOGLE, *H100, *gvnics(9)), "pass"),
        "TCPXO less one": (machine(GOOGLE, *H100, *gvnics(8)), "fail", "found 7"),
        "Azure's front end is no rail": (
            machine(
                AZURE, *H100, roce(0), nic(0, master="eth1"), nic(1, has_default_route=True), expect={"net.rails": 1}
            ),
            "fail",
            "found 0",
        ),
        "on premises": (machine({}, *H100, ib()), "skip"),
    },
)
test_count = table(
    "rdma.count",
    {
        "an EFA with no driver": (machine(P5, pci(0, "1d0f:efa1", 0x0200, None)), "warn", "modprobe efa"),
        "an EFA with one": (machine(P5, pci(0, "1d0f:efa1", 0x0200, "efa"), *efas(1)), "pass"),
        "NVSwitch bridges": (machine(P5, *efas(8), ib(0x70), ib(0x71), expect={"rdma.count": 10}), "fail", "found 8"),
    },
)
test_port_state = table(
    "rdma.port_state",
    {
        "EFA's is hard-coded": (machine(P5, *efas()), "skip"),
        "but they are counted": (machine(P5, *efas(4), expect={"rdma.active_ports": 5}), "fail", "found 4"),
    },
)
test_rate = table(
    "rdma.rate",
    {
        "right": (machine(P5, *efas()), "pass"),
        "an old driver": (machine(P5 | {"product": "p5en.48xlarge"}, *efas(1)), "warn", "Update the EFA driver"),
        "an old driver everywhere": ([machine(P5 | {"product": "p5en.48xlarge"}, *efas(1))] * 3, "warn", "Update"),
        "unlike its peers": ([machine(P5, *efas(rate_gbit_s=50)), *[machine(P5, *efas())] * 2], "fail", "rdmap0"),
    },
)
DROPS = QUIET | {"rx_drops": 9000}
test_counters = table(
    "rdma.counters",
    {
        "quiet": (machine(P5, *efas()), "pass"),
        "one stands out": (
            machine(P5, *efas(counters=DROPS)),
            "warn",
            "rx_drops is growing on rdmap0",
            "rx_drops_count",
        ),
        "no longer": (
            machine(P5, *efas(counters=DROPS), baseline=Earlier(HOUR, rdma_ports=efas(counters=DROPS))),
            "pass",
        ),
        "all alike": (machine(P5, *(replace(port, counters=DROPS) for port in efas())), "pass"),
        "nothing to compare with": (machine(P5, *efas(1, counters=DROPS)), "skip"),
        "a stated limit": (machine(P5, *efas(1, counters=DROPS), expect={"fabric.errors_per_hour": 50}), "warn"),
    },
)
test_gpudirect = table(
    "rdma.gpudirect",
    {
        "EFA's module": (machine(P5, *H100, *efas(), gpu_modules=PEERMEM | {"efa_nv_peermem": {}}), "pass"),
        "only NVIDIA's": (machine(P5, *H100, *efas(), gpu_modules=PEERMEM), "warn", "modprobe efa_nv_peermem"),
    },
)
test_pkeys = table(
    "rdma.pkeys",
    {
        "joined": (machine(AZURE, ib(is_virtual=True, pkeys=("0x7fff", "0x8003"))), "pass"),
        "as intended": (
            machine(AZURE, ib(is_virtual=True, pkeys=("0x7fff",)), expect={"rdma.pkeys": ["0x7fff"]}),
            "pass",
        ),
        "not joined": (machine(AZURE, ib(is_virtual=True, pkeys=("0x7fff",))), "fail", "has joined no partition"),
    },
)


def perftest_options(rented):
    return " ".join(Perftest().arguments(fixture_value("perftest_ports", rented)[0].rdma))


def test_perftest_uses_srd_on_efa_and_the_traffic_class_on_roce_alone():
    assert "-x 0 -c SRD" in perftest_options(machine(P5, *efas()))
    assert "--tclass=41" in perftest_options(machine(OCI, *roce_rails(1)))
    assert "--tclass=106" in perftest_options(machine({}, *roce_rails(1), expect={"fabric.traffic_class": 106}))
    assert "tclass" not in perftest_options(machine(OCI, ib())) + perftest_options(machine({}, *roce_rails(1)))
    with pytest.raises(Unsupported, match="no RDMA write"):
        perftest_options(machine(P5, *efas(pci_id="1d0f:efa0")))
    with pytest.raises(Unknown, match="traffic_class is 300"):
        perftest_options(machine({}, *roce_rails(1), expect={"fabric.traffic_class": 300}))


def test_data_direct_takes_the_memory_of_the_gpu_beside_the_adapters_other_function():
    switch, keyword = "/sys/devices/pci0009:00/0009:00:00.0/0009:01:00.0", "V3 " + "5e" * 16
    tray = machine({}, *H100[:2], ib(rate_gbit_s=800), pci(0x50, "15b3:2100", 0x0801))
    probes = {
        "pci_path_listing": f"{switch}/0009:02:00.0/{pci(0x50).address}\n{switch}/0009:02:01.0/{H100[1].address}",
        "data_direct_listing": f"direct /sys/{pci(0x50).address} {keyword}\nnetwork /sys/{pci(0).address} {keyword}",
        "perftest_help": "--use_cuda_bus_id --use_cuda_dmabuf --use_data_direct",
    }
    options = perftest_options(replace(tray, probes=probes))
    assert options.endswith(f"--use_cuda_bus_id={H100[1].address} --use_cuda_dmabuf --use_data_direct")
    for less in ({"data_direct_listing": ""}, {"perftest_help": "--use_cuda_bus_id --use_cuda_dmabuf"}):
        assert "cuda" not in perftest_options(replace(tray, probes=probes | less))
    [view] = views_of(tray)
    pair = Pair(*view.get("perftest_ports") * 2, Nominal(800, None))
    floors = [write_floor(pair, WRITE_BANDWIDTH, view.expect, from_gpu=from_gpu).value for from_gpu in (True, False)]
    assert floors == [720, 360]


@pytest.mark.parametrize(
    ("rented", "present", "absent"),
    [
        (machine(P5, *efas()), {"FI_PROVIDER": "efa", "NCCL_NET": "AWS Libfabric"}, "NCCL_IB_HCA"),
        (machine(GOOGLE, *H100, *gvnics(6)), {"NCCL_FASTRAK_IFNAME": "eth1,eth2,eth3,eth4,eth5"}, "NCCL_IB_HCA"),
        (machine(GOOGLE, *H200, *roce_rails(2)), {"NCCL_NET": "gIB"}, "NCCL_IB_HCA"),
        (machine(OCI, *roce_rails(2)), {"NCCL_IB_TC": "41"}, "NCCL_NET"),
        (machine(AZURE, *H100, ib()), {"NCCL_TOPO_FILE": "/opt/microsoft/ndv5-topo.xml"}, "NCCL_IB_TC"),
    ],
)
def test_nccl_env(rented, present, absent):
    settings = {one.name: one.value for one in advise({"a": fixture_value("nccl_network", rented)})["a"]}
    assert present.items() <= settings.items()
    assert absent not in settings


@pytest.mark.parametrize(
    ("dmi", "parts", "setting", "status"),
    [
        (OCI, roce_rails(1), "NCCL_IB_TC 41", "pass"),
        (OCI, roce_rails(1), "NCCL_IB_TC 0", "warn"),
        (OCI, roce_rails(1), "NCCL_IB_GID_INDEX 3", "pass"),
        ({}, roce_rails(1), "NCCL_IB_GID_INDEX 3", "warn"),
        (P5, efas(), "NCCL_IB_DISABLE 1", "pass"),
        (P5, efas(), "NCCL_NET Socket", "warn"),
    ],
)
def test_a_providers_own_settings_are_no_mistake(dmi, parts, setting, status):
    variables = parse_variables(f"source conf /etc/nccl.conf\n1 1 {setting}\nend")
    assert_result(judge_host("net.nccl_env", machine(dmi, *parts, nccl_variables=variables)), status)


def test_nccl_runs_on_any_other_network_but_does_not_hide_a_fabric_that_is_down():
    def ports(*parts):
        return views_of(machine({}, *H100, nic(9, has_default_route=True), *parts))[0].optional("collective_ports")

    assert [(port.network, port.plugin) for port in ports()] == [("default network", None)]
    assert ports(pci(0, "17db:0501", 0x0200, "cxi_ss1"))[0].plugin == "slingshot"
    assert ports(*(ib(n, state="DOWN") for n in range(8))) is None
    assert ports(pci(0, driver=None)) is None


def test_a_container_without_the_hosts_rdma_devices_is_not_judged_on_them_and_still_runs_nccl():
    rented = machine({}, *H100, ib(), nic(9, has_default_route=True), container=True, memlock_bytes=2**16)
    assert_result(judge_host("rdma.memlock", rented), "warn")
    listing = "/no_rdma_nodes:yes\n" + rented.probes["environment_listing"]
    rented = replace(rented, probes=rented.probes | {"environment_listing": listing})
    assert_result(judge_host("rdma.memlock", rented), "skip", "not given")
    assert [port.network for port in fixture_value("collective_ports", rented)] == ["default network"]


def symptoms(setup, *messages):
    def output(name, first, lines):
        ranks = ({"rank": first + n, "bytes": 10**9, "seconds": [0.1], "wrong": 0} for n in (0, 1))
        return Evidence("\n".join([log(name, *lines), *(MARK + json.dumps(said) for said in ({"began": 0}, *ranks))]))

    outputs = {"n01": output("n01", 0, ["Init COMPLETE"]), "n02": output("n02", 2, messages)}
    result = pytorch.read_trial(Trial(("n01", "n02"), step(gpus=2, rails=2).setup("pytorch") | setup, outputs))
    return [(symptom.host, symptom.finding.severity, symptom.finding.message) for symptom in result.symptoms]


EFA, OFI = {"plugin": "efa"}, "Using network Libfabric"
VERBS = ("NET/IB : Using [0]mlx5_0{0}:1/IB [1]mlx5_1{0}:1/IB", "Using network IB")


@pytest.mark.parametrize(
    ("setup", "messages", "severity", "words"),
    [
        (EFA, ["NET/OFI Selected provider is efa, fabric is efa (found 2 nics)", OFI], None, ""),
        (EFA, ["NET/OFI Selected Provider is efa (found 1 nics)", "Using network AWS Libfabric"], "warn", "1 of 2"),
        (EFA, ["NET/OFI Selected provider is tcp, fabric is 192.0.2.0/24 (found 1 nics)", OFI], "fail", "of EFA"),
        (EFA, ["Using network Socket"], "fail", "plain TCP in place of EFA"),
        ({"plugin": "tcpxo", "hcas": {}}, ["Using network FasTrak"], None, ""),
        ({"plugin": "tcpxo", "hcas": {}}, ["Using network Socket"], "fail", "in place of GPUDirect-TCPXO"),
        ({"plugin": "gib"}, [line.format("") for line in VERBS], "warn", "in place of gIB"),
        ({"data_direct": True}, [line.format("_dma") for line in VERBS], None, ""),
        ({"data_direct": True}, [line.format("") for line in VERBS], "warn", "data direct"),
        ({"data_direct": True}, ["Using network IB"], None, ""),
        ({"hcas": {}}, ["Using network Socket"], None, ""),
    ],
)
def test_a_silent_fall_back_is_blamed_on_the_host_that_logs_it(setup, messages, severity, words):
    found = symptoms(setup, *messages)
    assert [symptom[:2] for symptom in found] == ([("n02", severity)] if severity else [])
    assert all(words in symptom[2] for symptom in found)


def test_a_plugins_bash_script_gives_only_its_nccl_settings_to_a_posix_shell(tmp_path):
    script = tmp_path / "env.sh"
    script.write_text('echo loud\n[[ -d $NCCL_LIB_DIR ]] && export NCCL_NET="a b" OTHER=1\n')
    set_up = replace(PLUGINS["gib"], folders=[str(tmp_path), "/absent"], script=str(script)).set_up
    command = f'LD_LIBRARY_PATH=/own\n{set_up}echo "$NCCL_NET,$OTHER,$LD_LIBRARY_PATH"'
    assert subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout == f"a b,,/own:{tmp_path}\n"


def test_an_efa_is_compared_with_the_others_alone_and_its_zeros_are_not_recorded():
    ports = efas(3, counters=DROPS)
    ports[1] = replace(ports[1], counters=QUIET | {"rx_drops": 5000})
    result = judge_host("rdma.counters", machine(P5, *ports))
    assert [finding.component.split()[0] for finding in result.findings] == ["rdmap0", "rdmap1"]
    assert [entry.value for entry in result.measurements] == [9000, 5000]
