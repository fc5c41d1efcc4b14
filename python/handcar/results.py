"""What a job reported, and what it was given."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class MetricPoint:
    """One value of a metric. It may be NaN or infinite, as the job reported it."""

    step: int
    value: float
    time: datetime | None
