from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from offnorm.errors import InputError
from tests.history.samples import MOMENTS, ms, stamped

TIMES = [ms(moment) for moment in MOMENTS]
BERLIN = ZoneInfo("Europe/Berlin")


def moments(start, count, minutes):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    return [first + timedelta(minutes=minutes * row) for row in range(count)]


def written(pattern, times=MOMENTS, zone=UTC):
    return stamped(time.astimezone(zone).strftime(pattern) for time in times)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y-%m-%d-%H:%M:%S:000",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%Y-%m-%d_%H-%M-%S",
        "%Y年%m月%d日 %H:%M",
        "%d.%m.%Y %H:%M",
        "%d.%m.%Y %H.%M.%S",
        "%d.%m.%y %H:%M",
        "%d/%m/%Y %H:%M",
        "%y/%m/%d %H:%M",
        "%-m/%-d/%y %-H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%Y, %-I:%M\u202f%P",
        "%H:%M:%S %d-%m-%Y",
        "%d-%b-%y %H:%M:%S",
        "%B %-d, %Y %I:%M %p",
        "%d. Mär %Y %H:%M",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_spellings(read, pattern):
    assert read(written(pattern)).times("x") == TIMES


@pytest.mark.parametrize("suffix", ["%z", " %z", " UTC%z", "-03:30", "-03:30[America/St_Johns]"])
def test_a_written_offset_outranks_the_option(read, suffix):
    lines = written("%F %T" + suffix, zone=timezone(-timedelta(hours=3.5)))
    assert read(lines, timezone="Asia/Tokyo").times("x") == TIMES


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t // 1000,
        lambda t: f"{t // 1000},000",
        lambda t: t,
        lambda t: t * 1000,
        lambda t: t * 10**6,
        lambda t: f"{t / 86_400_000 + 25569:.5f}",
    ],
    ids=["s", "s with a comma", "ms", "us", "ns", "spreadsheet"],
)
def test_numbers_as_times(read, spell):
    assert read(stamped(map(spell, TIMES))).times("x") == TIMES


@pytest.mark.parametrize("name", ["ts ", "t [ms]", "TS_MS", "Unix time", ""])
def test_names_of_a_column_of_numbers_as_times(read, name):
    assert read([f"{name};x", *stamped(TIMES)[1:]]).times("x") == TIMES


def test_elapsed_time_needs_its_unit(read):
    with pytest.raises(InputError, match="--time-unit"):
        read(stamped([0, 0.5, 1]))
    assert read(stamped([0, 0.5, 1]), time_unit="s").times("x") == [0, 500, 1000]


@pytest.mark.parametrize(
    "pattern", ["%FT%T.%fZ", "%F %T,%f", "%d.%m.%Y %I:%M:%S.%f %p", "%T.%f %F", "%F %H.%M.%S.%f"]
)
def test_rows_within_one_minute(read, pattern):
    times = moments("2024-03-04T23:58", 200, 0.0125)
    assert read(written(pattern, times)).times("x") == list(map(ms, times))


def test_fractions_and_the_end_of_a_day(read):
    lines = stamped(["2024-03-04 23:59:59.123", "2024-03-04 24:00:00", "2024-03-05 00:00:00.5"])
    midnight = ms(datetime(2024, 3, 5, tzinfo=UTC))
    assert read(lines).times("x") == [midnight - 877, midnight, midnight + 500]


@pytest.mark.parametrize(("order", "day"), [("dmy", "2024-02-01"), ("mdy", "2024-01-02")])
def test_one_ambiguous_day_is_asked_about(read, order, day):
    lines = stamped(["01/02/2024 00:00", "01/02/2024 10:00"])
    with pytest.raises(InputError, match=r'line 2: "01/02/2024".*--date-order dmy for 1 February'):
        read(lines)
    assert read(lines, date_order=order).times("x")[0] == ms(moments(day, 1, 0)[0])


@pytest.mark.parametrize(
    "stamps",
    [
        [f"{day:02}/02/2024 {hour}:00" for day in (1, 2, 3) for hour in range(8, 17)],
        [f"01/{month:02}/2024" for month in range(1, 13)],
        ["02.01.2024 23:58", "02.01.2024 23:59", "02.02.2024 00:00"],
    ],
    ids=["day shifts", "daily or monthly", "dots against the step at midnight"],
)
def test_dates_with_no_clear_evidence_are_asked_about(read, stamps):
    with pytest.raises(InputError, match="--date-order"):
        read(stamped(stamps))


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m.%d.%Y %H:%M"])
def test_the_last_day_may_settle_the_order(read, pattern):
    times = [t for day in range(1, 14) for t in moments(f"2024-02-{day:02}T08:00", 90, 1)]
    found = read(written(pattern, times))
    assert found.times("x") == list(map(ms, times))
    assert "on line 1082 shows" in found.notes


def test_one_mistyped_date_does_not_swap_the_others(read):
    times = moments("2024-02-01T20:00", 300, 1)
    lines = written("%m/%d/%Y %H:%M", times)
    lines[9] = "22" + lines[9][2:]
    with pytest.raises(InputError, match=r'line 10: "22/01/2024".*--date-order'):
        read(lines)
    found = read(lines, date_order="mdy")
    assert found.times("x") == [ms(time) for time in times[:8] + times[9:]]
    assert "Skipped 1 row (line 10)" in found.notes


def test_contradictory_orders_are_refused(read):
    lines = stamped(["13/01/2024 10:00", "01/14/2024 10:00"])
    with pytest.raises(InputError, match="not in the same order"):
        read(lines)
    with pytest.raises(InputError, match=r'line 3: "01/14/2024" is not a date with the day first'):
        read(lines, date_order="dmy")


def test_a_half_day_clock_without_am_or_pm_is_refused(read):
    with pytest.raises(InputError, match="no AM or PM"):
        read(written("%F %I:%M", moments("2024-03-04", 288, 10)))


def test_dates_are_not_taken_for_times_when_the_clock_is_missed(read):
    lines = ["day,at,x", *(f"{t:%F},{t:%H%M%S},1" for t in MOMENTS)]
    with pytest.raises(InputError, match="--time-column twice"):
        read(lines)
    assert read(lines, time_columns=("day", "at")).times("x") == TIMES


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("start", "count", "minutes"),
    [
        ("2024-03-30T23:00", 30, 10),
        ("2024-10-26T23:00", 30, 10),
        ("2024-10-26T22:00", 8, 60),
        ("2024-10-27T01:20", 20, 10),
        ("2024-10-26T23:00", 11, 10),
    ],
    ids=["spring", "autumn", "hourly", "from the second pass", "until the first pass"],
)
def test_local_times_across_a_change(read, local_zone, start, count, minutes, newest_first):
    times = moments(start, count, minutes)
    header, *rows = written("%d.%m.%Y %H:%M", times, BERLIN)
    lines = [header, *(reversed(rows) if newest_first else rows)]
    expected = [(ms(time), "x", row) for row, time in enumerate(times)]
    assert read(lines, timezone="Europe/Berlin").readings == expected
    local_zone("Europe/Berlin")
    assert read(lines).readings == expected


def test_each_tag_passes_the_repeated_hour_twice(read):
    times = moments("2024-10-26T23:00", 30, 10)
    rows = [f"{t.astimezone(BERLIN):%F %T},{tag},1" for tag in "ab" for t in times]
    found = read(["time,tag,value", *rows], timezone="Europe/Berlin")
    assert found.times("a") == found.times("b") == list(map(ms, times))


def test_a_time_that_the_zone_left_out_is_refused(read):
    lines = written("%F %T", moments("2024-03-31T01:50", 4, 10))
    with pytest.raises(InputError, match=r"line 4: 2024-03-31 02:10:00 never happened.*--timezone"):
        read(lines, timezone="Europe/Berlin")


def test_zone_abbreviations_need_their_place(read):
    times = moments("2024-10-26T23:00", 30, 10)
    lines = written("%F %T %Z", times, BERLIN)
    with pytest.raises(InputError, match=r'"CEST".*--timezone'):
        read(lines)
    assert read(lines, timezone="Europe/Berlin").times("x") == list(map(ms, times))


def test_the_header_may_name_the_zone(read, local_zone):
    local_zone("Asia/Tokyo")
    _, *rows = written("%F %T", zone=timezone(timedelta(hours=1)))
    assert read(["Date Time, GMT+01:00;x", *rows]).times("x") == TIMES


def test_the_offset_may_have_its_own_column(read):
    _, *rows = written("%F %T;+02:00", zone=timezone(timedelta(hours=2)))
    assert read(["time;zone;x", *rows]).times("x") == TIMES


@pytest.mark.parametrize(
    ("above", "pattern"),
    [
        (['"Time zone";"Europe/Berlin"', "time;x"], "%F %T"),
        (["# Timezone: UTC+01:00", "time;x"], "%F %T"),
        (["Site;North;Zeitzone:;Europe/Berlin (CET)", "time;x"], "%F %T"),
        (["# All times are in UTC+01:00.", "time;x"], "%F %T"),
        (["UTC offset;+01:00", "time;x"], "%F %T"),
        (["time;Time zone;x"], "%F %T;Europe/Berlin"),
        (["Time (Europe/Berlin);x"], "%F %T"),
        (["time;x"], "%F %T Europe/Berlin"),
        (["time;x"], "%FT%T[Europe/Berlin]"),
        (["time;x"], "%FT%T+01:00 Berlin"),
        (["time;x"], "%FT%T+01:00 Isle_of_Man"),
    ],
)
def test_the_file_may_name_its_zone_anywhere(read, local_zone, above, pattern):
    local_zone("Asia/Tokyo")
    assert read([*above, *written(pattern, zone=BERLIN)[1:]]).times("x") == TIMES


def test_a_zone_in_the_file_that_is_unclear_is_asked_about(read):
    lines = ["Time zone;(UTC+01:00) Amsterdam, Berlin", *written("%F %T", zone=BERLIN)]
    with pytest.raises(InputError, match=r"Amsterdam.*--timezone"):
        read(lines)
    assert read(lines, timezone="Europe/Berlin").times("x") == TIMES


@pytest.mark.parametrize("zone", ["Europe/Atlantis", "CET+1", "EST-5"])
def test_an_unknown_zone_is_refused(read, zone):
    with pytest.raises(InputError, match="is not a zone"):
        read(written("%F %T"), timezone=zone)


@pytest.mark.parametrize("clock", ["{t:%T}", "{t:%I:%M:%S %p}"])
@pytest.mark.parametrize("name", ["ms", "Millitm", "Millisecond"])
def test_milliseconds_in_their_own_column(read, name, clock):
    rows = [f"{t:%F},{clock.format(t=t)},{part},7" for t in MOMENTS for part in (5, 250)]
    found = read([f"Date,Time,{name},x", *rows])
    assert found.readings == [(time + part, "x", 7) for time in TIMES for part in (5, 250)]


def test_milliseconds_may_stand_apart_and_be_damaged(read):
    rows = [f"{t:%F %T},7,250.0" for t in MOMENTS]
    rows[0] = rows[0].replace("250.0", "#N/A")
    found = read(["time,x,Millitm", *rows])
    assert found.readings == [(time + 250 * (time > TIMES[0]), "x", 7) for time in TIMES]


def test_a_zones_abbreviation_in_the_columns_name_is_not_passed_over(read):
    rows = ["2026-01-05 10:00,1", "2026-01-05 10:01,2"]
    assert (
        read(["Time (CET),x", *rows]).times("x")[0]
        == read(["Time,x", *rows]).times("x")[0] - 3_600_000
    )
    with pytest.raises(InputError, match=r'"IST" is unknown or means several places'):
        read(["Time IST,x", *rows])
