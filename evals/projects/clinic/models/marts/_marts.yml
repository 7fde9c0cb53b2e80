version: 2

models:
  - name: dim_providers
    description: Each provider's current record.
    columns:
      - name: provider_id
        data_tests: [unique]

  - name: fct_appointments
    columns:
      - name: appointment_id
        data_tests: [unique]
      - name: patient_id
        description: A new patient who books ahead has no record until the visit.
        data_tests:
          - relationships:
              name: appointments_have_a_patient
              arguments: {to: ref('stg_patients'), field: patient_id}
              config: {severity: warn}
      - name: provider_id
        data_tests:
          - relationships:
              arguments: {to: ref('dim_providers'), field: provider_id}
      - name: region
        data_tests: [not_null]
      - name: wait_minutes
        data_tests:
          - accepted_range:
              name: wait_is_plausible
              arguments: {min_value: -30, max_value: 120}

  - name: fct_visits
    description: A visit keeps the fee that stood when it was last synced.
    columns:
      - name: visit_id
        data_tests: [unique]
      - name: appointment_id
        data_tests:
          - relationships:
              arguments: {to: ref('stg_appointments'), field: appointment_id}
      - name: patient_id
        data_tests:
          - relationships:
              arguments: {to: ref('stg_patients'), field: patient_id}
      - name: standard_fee
        data_tests: [not_null]
      - name: duration_minutes
        data_tests:
          - accepted_range:
              arguments: {min_value: 1, max_value: 240}

  - name: fct_claims
    description: The claims of the practice and of the urgent care sites.
    data_tests:
      - expression_is_true:
          name: claims_are_not_overpaid
          arguments:
            expression: paid_amount <= billed_amount
    columns:
      - name: claim_key
        data_tests: [unique]
      - name: status
        data_tests: [not_null]
      - name: payer_class
        data_tests: [not_null]

  - name: fct_payments
    columns:
      - name: payment_id
        data_tests: [unique]
      - name: claim_key
        data_tests: [not_null]

  - name: agg_daily_collections
    data_tests:
      - unique_combination_of_columns:
          name: collections_have_one_row_per_grain
          arguments:
            combination_of_columns: [posted_on, billing_system, payment_method]
