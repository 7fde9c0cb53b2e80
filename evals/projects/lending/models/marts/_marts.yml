version: 2

models:
  - name: fct_loans
    description: One row per loan, ours and our partners'. Money is in dollars.
    columns:
      - name: loan_key
        data_tests: [unique]
      - name: borrower_id
        description: Null for a partner's loan.
        data_tests:
          - relationships:
              name: loans_have_a_borrower
              arguments: {to: ref('dim_borrowers'), field: borrower_id}
      - name: region
        data_tests: [not_null]
      - name: product_name
        data_tests: [not_null]
      - name: status
        data_tests: [not_null]
      - name: apr
        data_tests:
          - in_range:
              name: rates_are_within_the_cap
              arguments: {low: 5, high: 36}

  - name: fct_repayments
    description: One row per attempt to pay an instalment, failed and reversed ones too.
    columns:
      - name: repayment_id
        data_tests: [unique]
      - name: loan_key
        data_tests:
          - not_null:
              config: {severity: warn}
      - name: method
        description: Null for a payment that staff posted by hand.
        data_tests:
          - accepted_values:
              name: payment_methods_are_known
              arguments: {values: [direct_debit, card, bank_transfer]}
              config: {severity: warn}

  - name: dim_borrowers
    description: One row per borrower, as they stand today.
    columns:
      - name: borrower_id
        data_tests: [unique]
      - name: credit_score
        data_tests:
          - not_null:
              name: borrowers_have_a_score
              config: {severity: warn}
      - name: annual_income
        data_tests:
          - in_range:
              name: incomes_are_plausible
              arguments: {low: 12000, high: 500000}
              config: {severity: warn}

  - name: agg_daily_collections
    data_tests:
      - unique_combination:
          name: collections_have_one_row_per_day_and_method
          arguments: {columns: [paid_on, method]}
