"""A topic of bare or JSON payloads, and the signals that are read from it."""

import math

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.mqtt.paths import Document
from offnorm_drivers.mqtt.payload import decode_bare, decode_json
from offnorm_drivers.mqtt.picker import UNTIMED, Picker
from offnorm_drivers.mqtt.refusals import MAX_RATE, Refusal, RefusedError
from offnorm_drivers.mqtt.repeats import Copies, Retained
from offnorm_drivers.mqtt.stamps import MAX_AHEAD_MS, as_time
from offnorm_drivers.mqtt.taps import FeedState, Tap
from offnorm_drivers.mqtt.values import Reading, as_reading

BURST_S = 3.0  # worth of messages may come at once, as they do after a stall
CPU_SHARE = 0.5  # of a core, for one topic


class Stream:
    """The messages of one topic or one Sparkplug node, which have one ration."""

    def __init__(self) -> None:
        self.taps: list[Tap] = []
        self.feeds: list[FeedState] = []
        self.heard = False
        self.flooded_at = self._paid_until = -math.inf
        self._price = 0.0

    def add(self, tap: Tap) -> None:
        self.taps.append(tap)
        if tap.state not in self.feeds:
            self.feeds.append(tap.state)

    def take(self, message: Message, now: int, moment: float, queued: bool) -> None:
        """`queued` messages were held up by an outage."""
        raise NotImplementedError

    def charge(self, cpu_s: float) -> None:
        """For the latest message, where it took longer than its size would say."""
        self._paid_until += max(0, cpu_s / CPU_SHARE - self._price)
        self._price = math.inf

    def _admit(self, size: int, moment: float) -> None:
        """Counts a message, and raises RefusedError if it is not to be read."""
        self.heard = True
        for state in self.feeds:
            state.counts["messages"] += 1
        if size > MAX_PAYLOAD_BYTES:
            raise RefusedError(Refusal.TOO_LARGE)
        start = max(self._paid_until, moment)
        if start - moment > BURST_S:
            self.flooded_at = moment
            raise RefusedError(Refusal.OVER_RATE)
        self._price = max(1, size / 1024) / MAX_RATE
        self._paid_until = start + self._price

    def _refuse_whole(self, error: RefusedError) -> None:
        for state in self.feeds:
            state.counts[error.refusal] += 1
        for tap in self.taps:
            tap.refuse(error, counted=True)


class Topic(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.retained = Retained()
        self._readers: list[tuple[Tap, Picker | None, Copies]] = []
        self._wants_json = False

    def add(self, tap: Tap) -> None:
        super().add(tap)
        picker = None if tap.point.field is None else Picker(tap.point)
        self._readers.append((tap, picker, Copies()))
        self._wants_json |= picker is not None

    def take(self, message: Message, now: int, moment: float, queued: bool) -> None:
        mark, is_news = hash(message.payload), False
        if not message.retain:
            self.retained.note_live(mark)
        else:
            was_asked_for = self.retained.was_asked_for()
            if not (is_news := self.retained.is_news(mark)) and was_asked_for:
                return
        try:
            self._admit(len(message.payload), moment)
            document = Document(decode_json(message.payload) if self._wants_json else None)
        except RefusedError as error:
            self._refuse_whole(RefusedError(Refusal.RETAINED) if message.retain else error)
            return
        if message.retain:
            self._take_retained(message.payload, document, is_news, now, moment)
            return
        for tap, picker, copies in self._readers:
            try:
                samples = _samples(tap, picker, message.payload, document)
                reading, stamp = samples[0]
                if stamp is not UNTIMED:
                    _take_stamped(tap, samples, now, moment)
                elif times := copies.sift(mark, now, moment, queued):
                    tap.state.counts[Refusal.DUPLICATE] -= len(times) - 1
                    for time in times:
                        tap.take(reading, time, moment)
                else:
                    tap.state.counts[Refusal.DUPLICATE] += 1
            except RefusedError as error:
                tap.refuse(error)

    def _take_retained(
        self, payload: bytes, document: Document, is_news: bool, now: int, moment: float
    ) -> None:
        """It is a reading where its own timestamp, or a change since we listened, shows its age."""
        refused = RefusedError(Refusal.RETAINED)
        unread = dict.fromkeys(self.feeds)
        for tap, picker, _ in self._readers:
            try:
                samples = _samples(tap, picker, payload, document)
                reading, stamp = samples[0]
                if stamp is not UNTIMED:
                    _take_stamped(tap, samples, now, moment)
                elif is_news and reading != tap.reading:
                    tap.take(reading, now, moment)
                else:
                    raise refused
                unread.pop(tap.state, None)
            except RefusedError:
                tap.refuse(refused, counted=True)
        for state in unread:
            state.counts[Refusal.RETAINED] += 1


def _samples(
    tap: Tap, picker: Picker | None, payload: bytes, document: Document
) -> list[tuple[Reading, object]]:
    if picker is None:
        return [(as_reading(decode_bare(payload), tap.point), UNTIMED)]
    return picker.pick(document)


def _take_stamped(tap: Tap, samples: list[tuple[Reading, object]], now: int, moment: float) -> None:
    """Raises RefusedError for the newest reading, and counts those of any before it."""
    stamped = [(as_time(raw, now, tap.state.zone), reading) for reading, raw in samples]
    lead_ms = 0
    if len(stamped) > 1:
        stamped.sort(key=lambda pair: pair[0] or 0)
        # A batch from a clock that is ahead is moved as a whole, to keep its spacing.
        leads = (stamp - now for stamp, _ in stamped if stamp and now < stamp <= now + MAX_AHEAD_MS)
        lead_ms = max(leads, default=0)
    for row, (stamp, reading) in enumerate(stamped, 1):
        try:
            if stamp is None:
                raise RefusedError(Refusal.BAD_TIME)
            tap.take_stamped(reading, stamp, now, moment, lead_ms)
        except RefusedError as error:
            if row == len(stamped):
                raise
            tap.state.counts[error.refusal] += 1
