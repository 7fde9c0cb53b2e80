version: 2

models:
  - name: stg_customers
    columns:
      - name: customer_id
        data_tests: [unique]
  - name: stg_shipments
    columns:
      - name: customer_id
        data_tests:
          - not_null
          - relationships:
              arguments: {to: ref('stg_customers'), field: customer_id}
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [booked, in_transit, delivered]}
  - name: stg_fuel_prices
    data_tests:
      - unique_combination_of_columns:
          arguments: {columns: [price_date, country_code]}
