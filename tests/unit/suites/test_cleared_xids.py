"""A reset or an acknowledgement clears the Xids before it, and no others."""

import pytest

from tests.helpers.hosts import Host, assert_result, judge_host

GPU, OTHER = "0000:33:00.0", "0000:4b:00.0"


def xid(seconds, code, address=GPU, text="Timeout"):
    return f"[{seconds:12.6f}] NVRM: Xid (PCI:{address[:-2]}): {code}, {text}\n"


def cleared(seconds, code, address=GPU, how="reset"):
    return f"-- cleared: {address} {code} {seconds:.6f} {how}\n"


def judged(*lines, records, check="kernel.xid"):
    log = f"{records}[    0.000000] Linux version 6.8.0\n{''.join(lines)}-- end of the log, read at 9000.00\n"
    return judge_host(check, Host({"kernel_log_listing": log}))


def test_a_cleared_xid_passes_and_is_counted():
    result = judged(xid(400, 119), xid(500, 119), records=cleared(500, 119))
    assert (result.status, result.metrics["cleared_xids"]) == ("pass", 1)


@pytest.mark.parametrize(("how", "words"), [("reset", "since a reset"), ("acknowledged", "since it was acknowledged")])
def test_one_that_recurs_fails_and_quotes_the_new_line(how, words):
    result = judged(xid(500, 119), xid(500.000001, 119, text="Again"), records=cleared(500, 119, how=how))
    assert_result(result, "fail", f"it has recurred {words}", "Again")
    assert "Timeout" not in result.findings[0].evidence


@pytest.mark.parametrize(
    "records",
    [cleared(500, 119, OTHER), cleared(500, 120), cleared(499, 119), f"-- cleared: {GPU} 119 inf reset\n", ""],
    ids=["another GPU", "another code", "earlier", "damaged", "none"],
)
def test_a_record_clears_only_what_it_names(records):
    assert_result(judged(xid(500, 119), records=records), "fail", "Xid 119")


def test_a_record_inside_the_log_is_only_text():
    assert_result(judged(xid(500, 119), cleared(500, 119), records=""), "fail", "Xid 119")


def test_a_line_that_names_a_cleared_xid_as_its_cause_does_not_bring_it_back():
    lines = xid(500, 119), xid(501, 45, text="pid=1, name=python3, Ch 00000001 caused by previous Xid 119")
    assert judged(*lines, records=cleared(500, 119) + cleared(501, 45)).status == "pass"


def test_an_sxid_can_be_acknowledged():
    line = "[  500.000000] nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n"
    assert judged(line, records="", check="kernel.sxid").status == "fail"
    assert (
        judged(line, records=cleared(500, 20034, "0000:05:00.0", "acknowledged"), check="kernel.sxid").status == "pass"
    )


def test_records_do_not_make_an_empty_log_pass():
    host = Host({"kernel_log_listing": f"{cleared(500, 119)}-- end of the log, read at 9000.00\n"})
    assert_result(judge_host("kernel.xid", host), "unknown", "empty")


@pytest.mark.parametrize(("code", "address"), [(120, GPU), (119, OTHER)])
def test_an_xid_has_not_recurred_if_another_was_cleared(code, address):
    result = judged(xid(500, code, address), xid(600, 119), records=cleared(500, code, address))
    assert (result.status, "recurred" in result.message) == ("fail", False)
