"""Figures for people to read."""


def format_time(seconds: float) -> str:
    return _scaled(seconds * 1e6, ("us", "ms", "s"))


def format_bytes(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def _scaled(number: float, units: tuple[str, ...]) -> str:
    """Three digits. Each unit is a thousand of the one before."""
    if number >= 999.5:
        return _scaled(number / 1000, units[1:]) if units[1:] else f"{number:.0f} {units[0]}"
    return f"{number:.3g} {units[0]}"
