import contextlib

from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.modbus.failures import BadReplyError
from offnorm_drivers.modbus.frames import rtu_complaint, rtu_reply, tcp_reply
from offnorm_drivers.simulator.faults import rtu_frame, tcp_frame

REQUEST = bytes.fromhex("03 0064 0002")
REPLY = bytes.fromhex("03 04 4365028F")
noise = st.lists(st.sampled_from([0, 1, 3, 4, 0x83]) | st.integers(0, 255), max_size=40).map(bytes)


@given(noise, noise)
def test_an_rtu_reply_is_found_amid_any_noise(before, after):
    reply = rtu_frame(1, REPLY)
    assert rtu_reply(before + reply + after, rtu_frame(1, REQUEST), 4) == reply


def test_no_flipped_bit_or_cut_makes_an_rtu_reply():
    reply, sent = rtu_frame(1, REPLY), rtu_frame(1, REQUEST)
    flipped = [(int.from_bytes(reply) ^ 1 << bit).to_bytes(9) for bit in range(72)]
    for heard in flipped + [reply[:cut] for cut in range(1, 9)]:
        assert rtu_reply(heard, sent, 4) is None
        assert "garbled" in rtu_complaint(heard, sent, 4)


def test_an_echoed_request_that_parses_as_its_own_reply_is_not_one():
    sent = rtu_frame(1, bytes.fromhex("01 0300 0018"))  # 24 coils: byte count 3, then 3 bytes
    assert rtu_reply(sent, sent, 3) is None


@given(noise | noise.map(lambda pdu: tcp_frame(7, 1, pdu)))
def test_any_bytes_on_tcp_give_a_fitting_frame_or_none(heard):
    with contextlib.suppress(BadReplyError):
        frame = tcp_reply(heard, tcp_frame(7, 1, REQUEST), 4)
        assert frame is None or frame[7] == 0x83 or (frame[6:9], len(frame)) == (b"\1\3\4", 13)


def test_tcp_replies_to_other_transactions_are_passed_over():
    stale, reply = tcp_frame(6, 1, REPLY) + tcp_frame(0, 1, REPLY), tcp_frame(7, 1, REPLY)
    assert tcp_reply(stale + reply[:-1], tcp_frame(7, 1, REQUEST), 4) is None
    assert tcp_reply(stale + reply, tcp_frame(7, 1, REQUEST), 4) == reply
