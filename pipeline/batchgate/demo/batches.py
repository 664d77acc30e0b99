"""The demo's three batches. The same rows every time."""

import csv
from datetime import date, datetime, timedelta
from pathlib import Path

Row = dict[str, str]

_CUSTOMERS = 120
_ORDERS_A_DAY = 20
_FIRST_ORDER = datetime.fromisoformat("2026-09-22 08:00:00")


def write_batch(name: str, folder: Path) -> None:
    """`good` ends on 2026-10-01. `bad` and `repaired` add the next day."""
    orders = [_order(number) for number in range(_ORDERS_A_DAY * (10 if name == "good" else 11))]
    if name == "bad":
        _spoil(orders)
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in {"customers": [_customer(number) for number in range(_CUSTOMERS)], "orders": orders}.items():
        with (folder / f"{table}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def _spoil(orders: list[Row]) -> None:
    """Defects that an ordinary loader would not stop at."""
    for order in orders[200:218]:
        order["customer_id"] = ""
    orders[205]["amount"] = "-18.50"
    orders[209]["quantity"] = "2.6"
    orders[219]["order_id"] = orders[3]["order_id"]


def _customer(number: int) -> Row:
    return {
        "customer_id": f"C{number:04}",
        "email": "" if number % 50 == 7 else f"user{number}@example.com",
        "country": ("IT", "DE", "GB", "US", "BR", "NA")[number % 6],
        "signed_up_on": str(date(2024, 1, 1) + timedelta(days=number * 7)),
    }


def _order(number: int) -> Row:
    day, slot = divmod(number, _ORDERS_A_DAY)
    cents = 500 + number * 7919 % 25_000
    return {
        "order_id": f"{number + 1:06}",
        "customer_id": f"C{number * 37 % _CUSTOMERS:04}",
        "amount": f"{cents // 100}.{cents % 100:02}",
        "currency": ("EUR", "GBP", "USD")[number % 3],
        "status": ("pending", "paid", "shipped", "cancelled")[number * 5 // 3 % 4],
        "quantity": str(number * 7 % 9 + 1),
        "ordered_at": str(_FIRST_ORDER + timedelta(days=day, minutes=slot * 37)),
    }
