"""Why a message gives a signal no reading, and the limits behind that."""

from enum import StrEnum

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES

MAX_DEPTH = 32
MAX_RATE = 10_000  # messages a second on one topic; each KiB of a larger message counts as one


class Refusal(StrEnum):
    """The values name the counts in a source's health."""

    RETAINED = "retained"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    OVER_RATE = "over_rate"
    MALFORMED = "malformed"
    MISSING_FIELD = "missing_field"
    BAD_TIME = "bad_time"
    LATE = "late"
    FUTURE = "future"
    DUPLICATE = "duplicate"
    OUT_OF_ORDER = "out_of_order"
    NO_BIRTH = "no_birth"


# The others also come from a healthy sensor, so they do not explain its silence.
FAULTS = frozenset({Refusal.BAD_TIME, Refusal.LATE, Refusal.FUTURE, Refusal.NO_BIRTH})

_EXPLANATIONS = {
    Refusal.RETAINED: "only a retained message has come, which may be of any age",
    Refusal.TOO_LARGE: f"the payload is over {MAX_PAYLOAD_BYTES // 1024} KiB",
    Refusal.TOO_DEEP: f"the JSON is nested more than {MAX_DEPTH} deep",
    Refusal.OVER_RATE: f"over {MAX_RATE:,} messages or KiB a second arrive, or they take over "
    "half a core to read; the rest are dropped",
    Refusal.MALFORMED: "the payload is empty or not JSON",
    Refusal.MISSING_FIELD: "the payload has no such field; `offnorm probe` lists those it has",
    Refusal.BAD_TIME: "time_field is missing, or is neither RFC 3339 nor an epoch time; "
    "check it and the sensor's clock",
    Refusal.DUPLICATE: "the sensor repeats one reading with one timestamp",
    Refusal.OUT_OF_ORDER: "the timestamps are older than one already taken",
}


class RefusedError(Exception):
    def __init__(self, refusal: Refusal, why: str | None = None) -> None:
        self.refusal = refusal
        self.why = why or _EXPLANATIONS[refusal]
