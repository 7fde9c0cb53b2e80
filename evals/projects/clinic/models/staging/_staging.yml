version: 2

models:
  - name: stg_patients
    columns:
      - name: patient_id
        data_tests: [unique, not_null]
      - name: mrn
        data_tests: [unique]

  - name: stg_appointments
    columns:
      - name: appointment_id
        data_tests: [unique]
      - name: status
        data_tests:
          - accepted_values:
              name: appointment_status_is_known
              arguments:
                values: [scheduled, completed, cancelled, no_show]
      - name: visit_type_id
        data_tests:
          - accepted_values:
              arguments:
                values: [1, 2, 3, 4]

  - name: stg_visits
    columns:
      - name: diagnosis_code
        description: A few charts are never coded.
        data_tests:
          - not_null:
              config: {severity: warn}

  - name: stg_claims
    columns:
      - name: revenue_code
        data_tests:
          - accepted_values:
              name: revenue_code_is_a_clinic_code
              arguments:
                values: [510, 511, 512, 513, 514, 515, 516, 517, 519]
                quote: false

  - name: stg_payments
    columns:
      - name: payment_id
        data_tests: [unique]
