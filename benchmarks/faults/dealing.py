"""What the real and the virtual run deal alike."""

import itertools

HOUR_S = 3600
JUNK_PAYLOADS = (b"", b"\xff\x00", b'{"held": 1', b'{"held": nan}', b"[" * 9999, b"7" * 300_000)


def shuffled(deck, count, random):
    rounds = (random.sample(deck, len(deck)) for _ in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(rounds), count)


def clock_offsets(random, true_offset_s, in_1970_s=60):
    """Steps of the clock without end, each a function from its offset to the next one."""
    return itertools.cycle(
        [
            lambda offset: offset + 8 * HOUR_S,
            lambda offset: offset - HOUR_S,
            lambda _: in_1970_s,
            lambda _: true_offset_s,
            lambda offset: offset + random.choice([-1, 1]) * int(10 ** random.uniform(0.5, 7.5)),
        ]
    )
