dataset: demo_shop
description: A daily snapshot of a shop's customers and their orders.

tables:
  customers:
    key: customer_id
    min_rows: 100
    columns:
      customer_id: text
      email: {type: text, max_null_percent: 5, sensitive: true}
      country: {type: text, required: true, values: [IT, DE, GB, US, BR, NA]}  # NA is Namibia
      signed_up_on: date

  orders:
    key: order_id
    min_rows: 100
    columns:
      order_id: text  # text keeps the leading zeros
      customer_id: {type: text, max_null_percent: 2, references: customers.customer_id}
      amount: {type: "decimal(12,2)", required: true, min: 0}
      currency: {type: text, required: true, values: [EUR, GBP, USD]}
      status: {type: text, values: [pending, paid, shipped, cancelled]}
      quantity: {type: integer, min: 1, max: 9}
      ordered_at: {type: timestamp, not_future: true, fresh_within: 2d}
