dataset: revenue
description: The shop's batch, turned into revenue by customer and a list of large orders without addresses.
batch: ../fixtures/shop/good

params:
  large: {type: "decimal(12,2)", default: 1000}

tables:
  customers:
    publish: false
    key: customer_id
    extra_columns: ignore
    columns:
      customer_id: text
      email: {type: text, sensitive: true}
      country: text

  orders:
    publish: false
    key: order_id
    extra_columns: ignore
    columns:
      order_id: text
      customer_id: text
      amount: "decimal(12,2)"
      currency: text
      status: text
      quantity: integer

  large_orders:
    from: {step: by_size.large}
    key: order_id
    min_rows: 0

  revenue:
    from: {step: per_customer}
    key: customer_id
    columns:
      customer_id: text
      country: {type: text, required: true}
      orders: {type: integer, min: 1}
      euros: {type: "decimal(14,2)", min: 0}

steps:
  paid:
    input: orders
    filter: status IN ('paid', 'shipped')
  priced:
    input: paid
    map:
      euros: >
        round(amount * quantity * CASE currency WHEN 'EUR' THEN 1 WHEN 'GBP' THEN 1.15 WHEN 'USD' THEN 0.92
        ELSE error('no rate for ' || currency) END, 2)
    on_error: quarantine
    max_errors: 1000
  anonymous:
    input: customers
    mask: [email]
  placed:
    input: priced
    join: anonymous
    using: customer_id
  by_size:
    input: placed
    route: {large: euros >= $large}
  per_customer:
    input: placed
    group_by: [customer_id, country]
    aggregate: {orders: count(*), euros: sum(euros)}
