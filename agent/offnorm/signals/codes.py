"""What the value of a signal with `codes`, `bits` or `words` means."""

from offnorm.config.settings import Codes, Fault, Signal

Number = int | float


def faults_in(codes: Codes, value: Number) -> dict[Number, Fault]:
    """By code or by bit, each worded with its number."""
    if not (codes.bits and float(value).is_integer()):
        well = not codes.bits and value in codes.ok
        return {} if well else {value: _code(codes, value)}
    width = codes.width or next((n for n in (16, 32) if -(2 ** (n - 1)) <= value < 0), 64)
    word = int(value) % 2**width
    return {
        bit: _worded(codes.faults.get(bit), f"bit {bit}")
        for bit in range(word.bit_length())
        if word >> bit & 1 and bit not in codes.ok
    }


def in_words(codes: Codes, value: Number) -> str:
    if not codes.bits:
        return _code(codes, value).text
    return ", ".join(fault.text for fault in faults_in(codes, value).values()) or "no fault"


def named(signal: Signal, value: Number) -> str | None:
    """None where the number speaks for itself."""
    if signal.codes:
        return in_words(signal.codes, value)
    word = word_for(signal, value)
    return None if word is None else f"{word} ({value:.15g})"


def word_for(signal: Signal, value: Number) -> str | None:
    return next((word for word, reading in (signal.words or {}).items() if reading == value), None)


def _code(codes: Codes, value: Number) -> Fault:
    if not float(value).is_integer():
        return Fault(f"code {value:.15g}")
    number = f"0x{int(value):X}" if codes.hexadecimal and value >= 0 else str(int(value))
    unlisted = Fault("no fault") if value in codes.ok else None
    return _worded(codes.faults.get(int(value), unlisted), f"code {number}")


def _worded(listed: Fault | None, number: str) -> Fault:
    return Fault(f"{listed.text} ({number})", listed.severity) if listed else Fault(number)
