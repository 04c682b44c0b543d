"""Reading a client's output, and splitting it into probes."""

from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks import Probe
from seatrial.transport import frames, script
from seatrial.transport.channel import ProcessChannel


def test_what_a_client_prints_just_before_it_exits_is_read(monkeypatch):
    channel = ProcessChannel(["sh", "-c", "read -r go; echo last words"])

    def wait_and_then_fall_behind(timeout):
        monkeypatch.undo()
        channel.send(b"\n")
        channel._process.wait()
        return []

    monkeypatch.setattr(channel._selector, "select", wait_and_then_fall_behind)
    assert b"".join(stdout for stdout, _ in iter(lambda: channel.receive(1), None)) == b"last words\n"
    channel.close()


@given(st.binary(max_size=200), st.lists(st.integers(1, 40), min_size=1), st.integers(0, 400))
def test_frames_are_read_the_same_however_they_are_split_or_cut(printed, sizes, cut):
    stream = b"motd\n@@m begin p\n" + printed + b"\n@@m end p 0 1.0 1.5\n"
    reader, rest = frames.FrameReader(script.build([Probe("p", "")], "m")), stream[:cut]
    while rest:
        size = sizes[len(rest) % len(sizes)]
        reader.stdout.feed(rest[:size])
        rest = rest[size:]
    found = {name: evidence.stdout for name, evidence in reader.evidence().items()}
    assert found == ({"p": printed.decode(errors="replace").replace("\0", "\ufffd")} if cut >= len(stream) else {})


def test_output_that_is_sent_again_and_cut_short_is_not_taken_as_complete():
    reader = frames.FrameReader(script.build([Probe("p", "")], "m"))
    reader.stdout.feed(b"\n@@m begin p\ngood\nbad\n\n@@m end p 0 1.0 1.5\n\n@@m begin p\ngood\n")
    assert reader.evidence() == {}


def test_a_listener_has_each_line_as_soon_as_it_ends_and_only_once():
    reader, heard = frames.FrameReader(script.Script("", "m", [Probe("sample", "true")])), []
    reader.stdout.on_text = heard.append
    reader.stdout.feed(b"\n@@m begin sample\n")
    sent = b""
    for data in (b"GPU 0, 97\n", b"GPU 0, ", b"98\n", b"\n", b"@\n", b"@@other\n"):
        reader.stdout.feed(data)
        sent += data
        assert b"".join(heard) == sent
    reader.stdout.feed(b"\n@@m end sample 0 0 0\n")
    assert b"".join(heard) == reader.stdout.texts["sample"] == sent
