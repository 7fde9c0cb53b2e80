version: 2

sources:
  - name: los
    description: The loan origination system. Rows are upserted, and deleted softly.
    loader: fivetran
    tables:
      - name: borrowers
      - name: applications

  - name: servicing
    description: The servicing platform. Rows are upserted, and deleted softly.
    loader: fivetran
    config:
      meta: {owner: servicing-team}
    tables:
      - name: loans
      - name: repayments
      - name: products

  - name: partner
    description: Loans that partner lenders write and service for us. Replaced each day.
    loader: airbyte
    tables:
      - name: loans

  - name: bureau
    description: Each borrower's latest credit score. Replaced each day.
    loader: airbyte
    tables:
      - name: scores
        config:
          loaded_at_field: _airbyte_extracted_at
          freshness:
            warn_after: {count: 24, period: hour}

  - name: sheets
    description: Lists that operations keep by hand. Replaced each day.
    loader: airbyte
    tables:
      - name: branches

  - name: finance
    tables:
      - name: ledger
        description: Daily postings for the loans that we service ourselves.
