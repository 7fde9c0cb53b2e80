version: 2

models:
  - name: stg_borrowers
    columns:
      - name: borrower_id
        data_tests: [unique]

  - name: stg_applications
    columns:
      - name: application_id
        data_tests: [unique]
      - name: borrower_id
        data_tests:
          - relationships:
              name: applications_have_a_borrower
              arguments: {to: ref('stg_borrowers'), field: borrower_id}
              config: {severity: warn}
      - name: decline_code
        data_tests:
          - accepted_values:
              name: decline_codes_are_known
              arguments: {values: [11, 12, 13, 14, 15, 16, 17, 18, 19], quote: false}
              config: {severity: warn}

  - name: stg_loans
    columns:
      - name: application_id
        data_tests:
          - relationships:
              name: loans_have_an_application
              arguments: {to: ref('stg_applications'), field: application_id}
              config: {severity: warn}
      - name: borrower_id
        data_tests:
          - relationships:
              name: loans_have_a_credit_file
              arguments: {to: ref('stg_credit_scores'), field: borrower_id}
              config: {severity: warn}

  - name: stg_branches
    columns:
      - name: branch_key
        data_tests: [unique]
