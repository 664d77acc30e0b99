"""The shop's tables, for the peers that parse with DuckDB."""

COLUMNS = {
    "customers": {"customer_id": "VARCHAR", "email": "VARCHAR", "country": "VARCHAR", "signed_up_on": "DATE"},
    "orders": {
        "order_id": "VARCHAR",
        "customer_id": "VARCHAR",
        "amount": "DECIMAL(12,2)",
        "currency": "VARCHAR",
        "status": "VARCHAR",
        "quantity": "INTEGER",
        "ordered_at": "TIMESTAMP",
    },
}
