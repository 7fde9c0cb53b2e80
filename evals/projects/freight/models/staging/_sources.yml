version: 2

sources:
  - name: tms
    description: The transport management system. Rows are upserted, and deleted shipments are flagged.
    tables:
      - name: customers
      - name: carriers
      - name: shipments
      - name: legs
      - name: rate_cards
  - name: billing
    tables:
      - name: invoices
  - name: billing_fr
    description: The French depot's billing system. Amounts are in cents.
    tables:
      - name: bills
  - name: market
    tables:
      - name: fuel_prices
        description: Replaced each morning.
        config:
          loaded_at_field: _synced_at
          freshness:
            warn_after: {count: 24, period: hour}
  - name: finance
    tables:
      - name: ledger
        description: Daily totals by account, replaced each day.
