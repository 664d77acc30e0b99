"""Business days."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holidays import HolidayBase

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def public_holidays(country: str | None, subdivision: str | None, market: str | None) -> "HolidayBase | None":
    """Raises ValueError for a place that the `holidays` package does not know."""
    if country is None and market is None:
        return None
    import holidays

    try:
        if market is not None:
            return holidays.financial_holidays(market, subdiv=subdivision)
        return holidays.country_holidays(str(country), subdiv=subdivision)
    except (NotImplementedError, TypeError):
        raise ValueError(
            f"No holidays are known for {' '.join(filter(None, (market, country, subdivision)))}. "
            "Use an ISO 3166 code such as IT, a subdivision such as NY, or a market such as NYSE."
        ) from None


@dataclass(frozen=True)
class BusinessDays:
    public: "HolidayBase | None"
    weekend: tuple[str, ...] | None
    """None for the place's own, or Saturday and Sunday."""
    closed: frozenset[date]

    def knows(self, day: date) -> bool:
        return self.public is None or self.public.start_year <= day.year <= self.public.end_year

    def between(self, after: date, until: date) -> int:
        return sum(self._is_open(after + timedelta(days=n + 1)) for n in range((until - after).days))

    def _is_open(self, day: date) -> bool:
        if day in self.closed:
            return False
        if self.public is None or not self.knows(day):
            return WEEKDAYS[day.weekday()] not in (("sat", "sun") if self.weekend is None else self.weekend)
        # Asking first loads the year, with the weekend days that some countries work.
        is_holiday = day in self.public
        if self.weekend is None:
            return self.public.is_working_day(day)
        return not is_holiday and WEEKDAYS[day.weekday()] not in self.weekend
