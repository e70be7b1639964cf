"""A time as a user gives it."""

from datetime import datetime, tzinfo


def parse_time(text: str, zone: tzinfo | None) -> float:
    """Unix seconds or ISO 8601, else ValueError. A time that names no zone is in `zone`, or local for None."""
    try:
        return float(text)
    except ValueError:
        try:
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or zone).timestamp()
        except (ValueError, OverflowError):
            raise ValueError("is neither Unix seconds nor ISO 8601, such as 2026-01-31T12:00Z") from None
