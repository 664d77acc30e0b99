"""dlt (Arrow batches, DuckDB file) + dataprof full profile and check + SQL assertions + view swap."""

import os
import sys
import time

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
from pathlib import Path

import dataprof
import dlt
import duckdb
from shop_columns import COLUMNS

data, work = (Path(p).resolve() for p in sys.argv[1:3])
# "Required" is in SQL: dataprof's 0% limit passes 1 null in 1M rows, and it counts the text 'NA' as null.
MAX_NULL_PERCENT = {"customers": {"email": 5}, "orders": {"customer_id": 2}}
ASSERTIONS = [
    """
select count(order_id) - count(distinct order_id) as order_id_unique,
       count(*) - count(order_id) as order_id_required,
       count(*) - count(amount) as amount_required,
       count(*) - count(currency) as currency_required,
       count_if(amount < 0) as amount_not_negative,
       count_if(currency not in ('EUR', 'GBP', 'USD')) as currency_allowed,
       count_if(status not in ('pending', 'paid', 'shipped', 'cancelled')) as status_allowed,
       count_if(quantity not between 1 and 9) as quantity_range,
       count_if(ordered_at >= '2026-10-02') as ordered_at_not_future,
       coalesce(max(ordered_at) < '2026-09-29', true) as ordered_at_fresh
from orders""",
    """
select count(customer_id) - count(distinct customer_id) as customer_id_unique,
       count(*) - count(customer_id) as customer_id_required,
       count(*) - count(country) as country_required,
       count_if(country not in ('IT', 'DE', 'GB', 'US', 'BR', 'NA')) as country_allowed
from customers""",
    """
select count(*) as orders_customer_exists from orders anti join customers using (customer_id)
where customer_id is not null""",
]


def batches(table):
    yield from (
        duckdb.connect()
        .sql(f"from read_csv('{data}/{table}.csv', columns={COLUMNS[table]}, header=true, auto_detect=false)")
        .to_arrow_reader(250_000)
    )


batch = f"batch_{time.time_ns()}"
evidence = work / "evidence" / batch
evidence.mkdir(parents=True)
db = str(work / "shop.duckdb")
pipeline = dlt.pipeline(
    batch, pipelines_dir=str(work / "dlt"), destination=dlt.destinations.duckdb(db), dataset_name=batch
)
pipeline.run([dlt.resource(batches(t), name=t) for t in COLUMNS], loader_file_format="parquet")

con = duckdb.connect(db)
con.execute(f"set enable_progress_bar = false; set TimeZone = 'UTC'; use {batch}")
failed = []
for table, limits in MAX_NULL_PERCENT.items():
    report = dataprof.profile(con.sql(f"from {table}").to_arrow_reader(250_000), name=table)
    report.save(str(evidence / f"{table}.json"))
    result = report.check(min_rows=100, max_null_percentage=limits)
    if not result.passed:
        failed += [f"FAIL {table}.{v.column} {v.code}: {v.message}" for v in result.violations] or [
            f"FAIL {table}: {result.verdict}"
        ]
for sql in ASSERTIONS:
    row = con.execute(sql).fetchone()
    failed += [f"FAIL {d[0]}: {n}" for d, n in zip(con.description, row, strict=True) if n]
if failed:
    print(*failed, sep="\n")
    sys.exit(1)
con.execute("begin; create schema if not exists published")
for table in COLUMNS:
    con.execute(f"create or replace view published.{table} as from {batch}.{table}")
con.execute("commit")
con.close()
print("published", batch)
