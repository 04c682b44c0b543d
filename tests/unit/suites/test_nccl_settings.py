"""NCCL's settings: the real listing of files as people write them, the rules, and the advice."""

import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import ParseError
from seatrial.core.structs import replace
from seatrial.fixtures.fabric.nccl_advice import advise
from seatrial.parsers import docker, netplan
from seatrial.parsers.nccl import variables as nccl_variables
from seatrial.suites.rules.nccl.settings import bad_settings
from seatrial.tools.nccl_env import as_options
from tests.helpers.hosts import Host, judge_host
from tests.helpers.needs import SYSTEM_PATH
from tests.helpers.networks import HGX, SPARK, interface, network


def listing(home, files, environment=None):
    for name, text in files.items():
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    command = nccl_variables.command(f"~/{name}" for name in files if name != ".nccl.conf")
    variables = {"PATH": SYSTEM_PATH, "HOME": str(home), "LC_ALL": "C", **(environment or {})}
    return subprocess.run(["sh", "-c", command], env=variables, capture_output=True, text=True, check=True).stdout


def said(text, host):
    found = nccl_variables.parse(text)
    variables = [found.defaults, *found.launches.values()][-1]
    return [f"{finding.severity} {each.name} {finding.message}" for each, finding in bad_settings(variables, host)]


@pytest.mark.parametrize(
    ("host", "script", "wanted"),
    [
        (SPARK, "NCCL_IB_HCA==rocep1s0f0,roceP2p1s0f0", None),
        (SPARK, "NCCL_IB_HCA=roce", None),
        (SPARK, "export NCCL_IB_HCA=\u201croce\u201d", "\u201croce\u201d is not on this host"),
        (SPARK, "NCCL_IB_HCA:\xa0rocep1s0f1", "rocep1s0f1 is down"),
        (SPARK, "NCCL_IB_HCA=^rocep1s0f1", None),
        (SPARK, "NCCL_IB_HCA=rocep1s0f0:1,roceP2p1s0f0:1", None),
        (SPARK, "NCCL_IB_HCA=rocep1s0f0:2", "fail NCCL_IB_HCA leaves NCCL no active port"),
        (SPARK, "NCCL_IB_HCA==roce", "roce is not on this host"),
        (
            SPARK,
            "NCCL_IB_HCA=rocep1s0f1,roceP2p1s0f1",
            "fail NCCL_IB_HCA leaves NCCL no active port (rocep1s0f1 is down",
        ),
        (SPARK, "NCCL_IB_HCA=rocep1s0f0,rocep1s0f1", "warn NCCL_IB_HCA names a port that NCCL cannot use"),
        (SPARK, "NCCL_IB_HCA=rocep1", "warn NCCL_IB_HCA uses 1 of 2 fabric ports, and leaves out roceP2p1s0f0"),
        (SPARK, "NCCL_IB_DISABLE=1 NCCL_IB_HCA=mlx5_0", "warn NCCL_IB_DISABLE keeps NCCL on TCP"),
        (SPARK, "NCCL_IB_DISABLE=0 NCCL_NET=IB", None),
        (HGX, "NCCL_IB_HCA=mlx5", None),
        (HGX, "NCCL_IB_HCA==" + ",".join(f"mlx5_{n}" for n in range(8)), None),
        (HGX, "NCCL_IB_HCA==" + ",".join(f"mlx5_{n}" for n in range(7)), "uses 7 of 12"),
        (HGX, "NCCL_IB_HCA=" + ",".join(f"mlx5_{n}" for n in range(8)), "mlx5_1 also selects mlx5_10, mlx5_11"),
        (HGX, "NCCL_IB_HCA=" + ",".join(f"mlx5_{n}" for n in range(12)), None),
        (HGX, "NCCL_IB_HCA=^mlx5_1", "warn NCCL_IB_HCA matches by prefix, so mlx5_1 also excludes mlx5_10"),
        (network({"mlx5_1": ("ib1", None)}, idle=["mlx5_10"]), "NCCL_IB_HCA=mlx5_1", None),
        (network({}), "NCCL_IB_HCA=mlx5", None),
        (network({}), "NCCL_IB_DISABLE=1", None),
        (SPARK, "NCCL_IB_GID_INDEX=" + "9" * 5, None),
        (SPARK, "NCCL_IB_GID_INDEX=5 NCCL_NET=Socket", "warn NCCL_NET keeps NCCL on TCP"),
        (SPARK, "NCCL_IB_GID_INDEX=5 NCCL_IB_HCA=mlx5", "fail NCCL_IB_HCA leaves NCCL no active port"),
        (SPARK, "UCX_NET_DEVICES=all OMPI_MCA_btl_tcp_if_include=^docker0", None),
        (HGX, "NCCL_IB_HCA=^=mlx5_1", None),
        (HGX, "NCCL_IB_GID_INDEX=3", None),
        (SPARK, "NCCL_IB_GID_INDEX=3", "warn NCCL_IB_GID_INDEX pins an index that can drift"),
        (SPARK, "NCCL_IB_GID_INDEX=1", "warn NCCL_IB_GID_INDEX pins the wrong entry"),
        (SPARK, "NCCL_IB_GID_INDEX=5", "fail NCCL_IB_GID_INDEX pins an empty entry"),
        (SPARK, "NCCL_IB_GID_INDEX=5\nNCCL_IB_GID_AUTO=${NCCL_IB_GID_AUTO:-1}", None),
        (SPARK, "NCCL_IB_GID_INDEX=-1", None),
        (SPARK, "NCCL_SOCKET_IFNAME=^docker,lo GLOO_SOCKET_IFNAME=wlP9s9", None),
        (SPARK, "NCCL_SOCKET_IFNAME=en", None),
        (SPARK, "GLOO_SOCKET_IFNAME=en", "fail GLOO_SOCKET_IFNAME names no interface"),
        (SPARK, ': "${MGMT_IFNAME:=enP7s7}"', "fail MGMT_IFNAME names an interface that is down"),
        (HGX, "NCCL_SOCKET_IFNAME=ib0", "warn NCCL_SOCKET_IFNAME names an interface that has no address"),
        (SPARK, "UCX_NET_DEVICES=rocep1s0f0:1 OMPI_MCA_btl_tcp_if_include=192.0.2.0/24", None),
        (SPARK, "UCX_NET_DEVICES=rocep1s0f1:1", "fail UCX_NET_DEVICES"),
        (SPARK, 'IB_IF=rocep1s0f1\ndocker run -e "NCCL_IB_HCA=${IB_IF}" image', "rocep1s0f1 is down"),
        (SPARK, 'environment:\n  NCCL_IB_HCA: "${HCA:-rocep1s0f1}"', "rocep1s0f1 is down"),
        (SPARK, "# NCCL_IB_HCA=rocep1s0f1\necho try NCCL_IB_HCA=mlx5_0\nWORKER_NCCL_IB_HCA=mlx5_0", None),
        (SPARK, "NCCL_IB_HCA=$(pick)\nNCCL_SOCKET_IFNAME=$1\nGLOO_SOCKET_IFNAME=`pick`", None),
        (SPARK, "if head; then\n  NCCL_IB_HCA=roce\nelse\n  NCCL_IB_HCA=rocep1s0f1\nfi", None),
        (SPARK, "NCCL_IB_HCA=roce\nNCCL_IB_HCA=rocep1s0f1", "rocep1s0f1 is down"),
    ],
)
def test_a_launch_script_is_judged(tmp_path, host, script, wanted):
    found = said(listing(tmp_path, {"launch.sh": script}), host)
    assert [wanted in each for each in found] == [True] if wanted else found == [], found


def test_only_interfaces_that_would_serve_are_offered(tmp_path):
    unfit = [
        interface("down0", "192.0.2.8/24", "down"),
        interface("bare0"),
        replace(interface("docker0", "192.0.2.9/24"), pci_address=None),
    ]
    host = replace(SPARK, interfaces=[*unfit, *SPARK.interfaces])
    [(_, finding)] = bad_settings(
        nccl_variables.parse(listing(tmp_path, {}, {"NCCL_SOCKET_IFNAME": "x"})).defaults, host
    )
    assert "has an address: enp1s0f0np0, enP2p1s0f0np0, wlP9s9 (management). " in finding.remedy


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    text = "export\tNCCL_IB_HCA='rocep1'  # one half\r\n\r\n".encode(encoding)
    assert said(listing(tmp_path, {"it's $(a) file": text}), SPARK) == [
        "warn NCCL_IB_HCA uses 1 of 2 fabric ports, and leaves out roceP2p1s0f0"
    ]


def test_the_environment_overrides_nccl_conf_whose_first_value_holds_with_its_quotes(tmp_path):
    files = {".nccl.conf": 'NCCL_IB_HCA="roce"\nNCCL_IB_HCA=roce\n'}
    assert '"roce" is not on this host' in said(listing(tmp_path, files), SPARK)[0]
    assert said(listing(tmp_path, files, {"NCCL_IB_HCA": "roce"}), SPARK) == []


def test_nothing_but_network_settings_leaves_the_host(tmp_path):
    script = "HF_TOKEN=secret1 NCCL_IB_HCA=roce;PASSWORD=secret2 run --key secret3\nNCCL_KEY: secret4"
    text = listing(tmp_path, {"launch.sh": script}, {"NCCL_TOKEN": "secret5", "API_KEY": "secret6"})
    assert ("NCCL_IB_HCA roce" in text, "secret" in text) == (True, False)


def test_the_advice_passes_the_rules(tmp_path):
    for host in (SPARK, HGX):
        options = as_options(advise({"a": host, "b": host})["a"], "docker")
        assert "-e NCCL_IB_HCA==" in options
        assert said(listing(tmp_path, {"launch.sh": f"docker run {options} image"}), host) == []


def test_a_ring_starts_up_over_management_and_routes_by_subnet():
    def member(number):
        cables = (number, (number + 1) % 3)
        return network({f"roce{n}": (f"enp{n}", f"198.19.{cable}.{number + 1}/24") for n, cable in enumerate(cables)})

    settings = {each.name: each.value for each in advise({str(n): member(n) for n in range(3)})["0"]}
    assert (settings["NCCL_SOCKET_IFNAME"], settings["NCCL_IB_SUBNET_AWARE_ROUTING"]) == ("wlP9s9", "1")
    assert "NCCL_IB_MERGE_NICS" not in settings


def test_an_interface_whose_name_starts_another_is_asked_for_exactly():
    host = replace(SPARK, interfaces=[*SPARK.interfaces, interface("enp1s0f0np0.7")])
    assert "NCCL_SOCKET_IFNAME==enp1s0f0np0" in as_options(advise({"a": host})["a"], "mpirun")


_LINES = st.lists(
    st.tuples(
        st.sampled_from(["", "source named ", "1 0 A_IF $", "bad 1 1 /a:", "config     ", "config       mtu:", "Id="]),
        st.text(max_size=12),
    ).map("".join)
)


@pytest.mark.parametrize("parse", [nccl_variables.parse, netplan.parse, docker.parse_units, docker.parse_engine])
@given(lines=_LINES, end=st.sampled_from(["", "end", "end readable"]))
def test_any_text_gives_a_result_or_a_clean_parse_error(parse, lines, end):
    try:
        assert parse("\n".join([*lines, end]))
    except ParseError as error:
        assert str(error)


def spark(*lines):
    given = {"interfaces": SPARK.interfaces, "rdma_ports": SPARK.ports, "rails": SPARK.rails}
    gpus = [SimpleNamespace(is_nvidia_gpu=True)]
    return Host({"nccl_variable_listing": "\n".join([*lines, "end"])}, {**given, "pci_devices": gpus})


def test_a_launch_script_may_be_on_the_head_node_alone():
    assert judge_host("net.nccl_env", spark("absent named a.sh"), spark("source named a.sh")).status == "skip"


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["source conf nccl.conf"], "skip"),
        (["source named a.sh", "1 1 NCCL_IB_HCA $(pick"], "skip"),
        (["absent named a.sh"], "unknown: no host has a readable a.sh"),
        (["source conf nccl.conf", "1 1 NCCL_IB_HCA roce"], "pass"),
        (["source conf nccl.conf", '1 1 NCCL_IB_HCA "roce"'], "Remove the quote marks"),
        (["source conf nccl.conf", "1 1 NCCL_IB_HCA rocep1s0f1"], "Set NCCL_IB_HCA==rocep1s0f0,roceP2p1s0f0"),
        (["source conf nccl.conf", "1 1 NCCL_IB_HCA no", "source named a.sh", "1 1 NCCL_IB_HCA roce"], "pass"),
        (["source named a.sh", "1 1 MGMT_IFNAME enP7s7", "2 1 GLOO_SOCKET_IFNAME enP7s7"], "fix=[None]"),
    ],
)
def test_nccl_settings_are_judged_once_each(lines, words):
    result = judge_host("net.nccl_env", spark(*lines))
    assert words in f"{result} {result.suggested_remediation} fix={[finding.fix for finding in result.findings]}"


@pytest.mark.parametrize(
    ("host", "expected", "count"), [(SPARK, 106, 1), (SPARK, 41, 0), (SPARK, None, 0), (HGX, 106, 0)]
)
def test_the_traffic_class_must_be_the_fabrics_only_on_roce(tmp_path, host, expected, count):
    assert (
        len(said(listing(tmp_path, {".nccl.conf": "NCCL_IB_TC=41\n"}), replace(host, traffic_class=expected))) == count
    )


def test_the_efa_plugin_ignores_the_list_of_adapters(tmp_path):
    assert said(listing(tmp_path, {".nccl.conf": "NCCL_IB_HCA=mlx5\n"}), replace(SPARK, plugin="efa")) == []
