"""A topic of bare or JSON payloads, and the signals that are read from it."""

from zlib import crc32

from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.session import Session
from offnorm_drivers.driver import Notes
from offnorm_drivers.mqtt.paths import Document
from offnorm_drivers.mqtt.payload import decode_bare, decode_json
from offnorm_drivers.mqtt.picker import UNTIMED, Picker
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.repeats import Copies, Retained
from offnorm_drivers.mqtt.stamps import MAX_AHEAD_MS, as_time, is_fresh
from offnorm_drivers.mqtt.stream import Stream
from offnorm_drivers.mqtt.taps import Tap
from offnorm_drivers.mqtt.values import Reading, as_reading


class Topic(Stream):
    def __init__(self, name: str, notes: Notes) -> None:
        super().__init__()
        self._name, self._notes, note = name, notes, notes.get(name)
        self._by_place: list[tuple[str, Picker]] = []
        self._retained = Retained(note[0] if note else None)
        self._last_heard = note[1] if note else None
        self._readers: list[tuple[Tap, Picker | None, Copies]] = []
        self._wants_json = self._would_be_kept = False

    def add(self, tap: Tap) -> None:
        super().add(tap)
        key = f"{self._name}#{tap.point.field}"
        picker = None if tap.point.field is None else Picker(tap.point, self._notes.get(key, ()))
        if picker and picker.by_place:
            self._by_place.append((key, picker))
        self._readers.append((tap, picker, Copies()))
        self._wants_json |= picker is not None

    def take(self, message: Message, now: int, moment: float, queued_since: int | None) -> None:
        mark, is_news, is_queued = crc32(message.payload), False, queued_since is not None
        heard_before, self._last_heard = self._last_heard, queued_since or now
        if not message.retain:
            self._retained.note_live(mark)
            self.may_be_outdated, self._would_be_kept = False, bool(message.qos)
        else:
            was_asked_for = self._retained.was_asked_for()
            is_news = self._retained.is_news(mark, was_asked_for)
            self.may_be_outdated &= not self._retained.is_latest(mark)
            is_known = self._retained.is_latest(mark) and all(tap.reading for tap in self.taps)
            if not is_news and (was_asked_for or is_known):
                return
        try:
            self._admit(len(message.payload), moment, is_queued)
            document = Document(decode_json(message.payload) if self._wants_json else None)
        except RefusedError as error:
            self._refuse_whole(RefusedError(Refusal.RETAINED) if message.retain else error)
            return
        if message.retain:
            self._take_retained(message.payload, document, is_news, heard_before, now, moment)
            return
        for tap, picker, copies in self._readers:
            try:
                samples = _samples(tap, picker, message.payload, document)
                reading, stamp = samples[0]
                if stamp is not UNTIMED:
                    _take_stamped(tap, samples, now, moment, queued_since)
                elif times := copies.sift(reading, now, moment, is_queued):
                    tap.state.counts[Refusal.DUPLICATE] -= len(times) - 1
                    for time in times:
                        tap.take(reading, time, moment, is_queued)
                else:
                    tap.state.counts[Refusal.DUPLICATE] += 1
            except RefusedError as error:
                tap.refuse(error)

    def note_disconnected(self) -> None:
        self._retained.note_disconnected()
        if not self._would_be_kept:
            self.note_loss()

    def note_loss(self) -> None:
        self.may_be_outdated = any(tap.reading for tap in self.taps)

    def take_notes(self) -> Notes:
        notes: Notes = {self._name: (self._retained.note(), self._last_heard)}
        for key, picker in self._by_place:
            if neighbours := picker.take_neighbours():
                notes[key] = neighbours
        return notes

    def ask(self, session: Session, topic: str, now: int, moment: float) -> None:
        if self._retained.wants_asking:
            self._retained.asked()
            session.subscribe(topic, self.qos)

    def _take_retained(
        self,
        payload: bytes,
        document: Document,
        is_news: bool,
        heard_before: int | None,
        now: int,
        moment: float,
    ) -> None:
        """It is a reading where its own timestamp, or a change since we listened, shows its age."""
        refused = RefusedError(Refusal.RETAINED)
        unread = dict.fromkeys(self.feeds)
        for tap, picker, _ in self._readers:
            try:
                samples = _samples(tap, picker, payload, document)
                reading, stamp = samples[0]
                if stamp is not UNTIMED:
                    _take_stamped(tap, samples, now, moment, heard_before if is_news else None)
                elif is_news and reading != tap.reading:
                    tap.take(reading, now, moment, is_held_up=True)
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


def _take_stamped(
    tap: Tap,
    samples: list[tuple[Reading, object]],
    now: int,
    moment: float,
    news_since: int | None = None,
) -> None:
    """Raises RefusedError for the newest reading, and counts those of any before it.

    One that was taken after `news_since` counts however old it is.
    """
    stamped = [(as_time(raw, now, tap.state.zone), reading) for reading, raw in samples]
    lead_ms, ends_fresh = 0, False
    if len(stamped) > 1:
        stamped.sort(key=lambda pair: pair[0] or 0)
        # A batch from a clock that is ahead is moved as a whole, to keep its spacing.
        leads = (stamp - now for stamp, _ in stamped if stamp and now < stamp <= now + MAX_AHEAD_MS)
        lead_ms = max(leads, default=0)
        ends_fresh = is_fresh(stamped[-1][0] or 0, now, tap.state.feed.source.max_age_ms)
    for row, (stamp, reading) in enumerate(stamped, 1):
        try:
            if stamp is None:
                raise RefusedError(Refusal.BAD_TIME)
            tap.timeline.admit(stamp, reading, now, ends_fresh, (news_since or now) < stamp <= now)
            tap.take_stamped(reading, stamp - lead_ms, now, moment)
        except RefusedError as error:
            if row == len(stamped):
                raise
            tap.state.counts[error.refusal] += 1
