version: 2

models:
  - name: dim_carriers
    columns:
      - name: carrier_id
        data_tests: [unique]
      - name: tier
        data_tests:
          - accepted_values:
              arguments: {values: [preferred, approved, spot]}
  - name: fct_legs
    columns:
      - name: leg_id
        data_tests: [unique]
      - name: leg_cost
        data_tests: [not_null]
      - name: carrier_id
        data_tests:
          - relationships:
              name: legs_have_a_known_carrier
              arguments: {to: ref('dim_carriers'), field: carrier_id}
              config: {severity: warn}
  - name: fct_shipments
    columns:
      - name: shipment_id
        data_tests: [unique]
      - name: region
        data_tests: [not_null]
      - name: haulage_cost
        data_tests: [not_null]
      - name: service_level
        data_tests:
          - accepted_values:
              arguments: {values: [standard, express, chilled]}
      - name: weight_kg
        data_tests:
          - accepted_range:
              arguments: {min_value: 1, max_value: 26000}
      - name: transit_days
        data_tests:
          - accepted_range:
              arguments: {min_value: 0, max_value: 14}
  - name: fct_invoices
    data_tests:
      - expression_is_true:
          name: invoices_match_their_quote
          arguments: {expression: amount = quoted_amount}
    columns:
      - name: invoice_id
        data_tests: [unique]
      - name: shipment_id
        data_tests:
          - unique
          - relationships:
              arguments: {to: ref('fct_shipments'), field: shipment_id}
      - name: due_on
        data_tests: [not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [open, paid]}
  - name: agg_daily_revenue
    columns:
      - name: issued_on
        data_tests: [not_null]
