version: 2

sources:
  - name: ehr
    description: The health record system. Changed rows are upserted each afternoon.
    config:
      meta: {owner: clinical-systems}
    tables:
      - name: patients
        description: A new patient's record is made on the day of the first visit, which may follow the booking.
      - name: providers
      - name: fee_schedule
      - name: appointments
        description: An appointment that was booked in error is kept, with _is_deleted set.
      - name: visits

  - name: billing
    description: The practice's billing system. Amounts are in cents.
    config:
      meta: {owner: revenue-cycle}
    tables:
      - name: claims
      - name: payments
        description: Also holds the payments for urgent care bills.
        config:
          loaded_at_field: _synced_at
          freshness:
            warn_after: {count: 20, period: hour}
      - name: payers
        description: Replaced daily.

  - name: urgent_care
    description: The urgent care sites' own billing system. Amounts are in dollars.
    tables:
      - name: bills
        description: Replaced daily by a full export.
        config:
          loaded_at_field: _synced_at
          freshness:
            warn_after: {count: 20, period: hour}

  - name: finance
    tables:
      - name: ledger
        description: Daily totals by account. Replaced daily.
