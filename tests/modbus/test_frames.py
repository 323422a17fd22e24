import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.modbus.failures import BadReplyError
from offnorm_drivers.modbus.frames import Frame, misfit, next_rtu_frame, next_tcp_frame
from offnorm_drivers.simulator.faults import rtu_frame, tcp_frame

HEAD = bytes.fromhex("01 03 04")
REPLY = bytes.fromhex("03 04 4365028F")
noise = st.lists(st.sampled_from([0, 1, 3, 4, 0x83]) | st.integers(0, 255), max_size=40).map(bytes)


@given(noise, noise)
def test_an_rtu_reply_is_found_amid_any_noise(before, after):
    found = next_rtu_frame(before + rtu_frame(1, REPLY) + after, {1}, HEAD)
    assert found == (Frame(None, b"\1" + REPLY), after)


def test_no_flipped_bit_or_cut_makes_an_rtu_reply():
    reply = rtu_frame(1, REPLY)
    flipped = [(int.from_bytes(reply) ^ 1 << bit).to_bytes(9) for bit in range(72)]
    for heard in flipped + [reply[:cut] for cut in range(1, 9)]:
        assert next_rtu_frame(heard, range(256), HEAD) is None


def test_data_that_looks_like_a_frame_stays_data():
    reply = rtu_frame(1, b"\3\6" + rtu_frame(1, b"\x83\2") + b"\0")
    assert next_rtu_frame(reply[:-1], {1}, reply[:3]) is None
    assert next_rtu_frame(reply, {1}, reply[:3])[0].body == reply[:-2]


@given(noise | noise.map(lambda pdu: tcp_frame(7, 1, pdu)))
def test_any_bytes_on_tcp_give_a_fitting_frame_or_none(heard):
    with contextlib.suppress(BadReplyError):
        if (found := next_tcp_frame(heard)) and not misfit(body := found[0].body, HEAD):
            assert body[1] == 0x83 or (body[:3], len(body)) == (HEAD, 7)


@pytest.mark.parametrize("length", [2, 3, 6])
def test_an_exception_is_nine_bytes_whatever_its_length_field_says(length):
    heard = bytes([0, 7, 0, 0, 0, length, 1, 0x83, 2])
    assert next_tcp_frame(heard[:-1]) is None
    assert next_tcp_frame(heard) == (Frame(7, b"\1\x83\2"), b"")


@pytest.mark.parametrize("cut", range(8, 13))
@pytest.mark.parametrize("follower", [tcp_frame(6, 1, REPLY), tcp_frame(7, 1, b"\x83\4")])
def test_no_other_frame_fills_up_a_cut_one(cut, follower):
    with pytest.raises(BadReplyError):
        next_tcp_frame(tcp_frame(7, 1, REPLY)[:cut] + follower)


def test_padding_after_a_tcp_reply_does_no_harm():
    assert next_tcp_frame(tcp_frame(7, 1, REPLY) + b"\xab\xcd")[0].body == b"\1" + REPLY
