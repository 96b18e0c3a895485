"""The units of time, in every spelling that is read."""

SECONDS_IN = {
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), 1e-9),
    **dict.fromkeys(("us", "µs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
}


def time_units_without(*ambiguous: str) -> dict[str, float]:
    """Return the seconds in each unit, leaving out spellings that may mean something else."""
    return {unit: seconds for unit, seconds in SECONDS_IN.items() if unit not in ambiguous}
