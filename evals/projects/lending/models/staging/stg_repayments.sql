-- Deleted rows stay, so that the incremental models learn of a reversal.
select
    id as repayment_id,
    loan_id,
    instalment_number,
    {{ to_dollars('principal_cents') }} as principal_paid,
    {{ to_dollars('interest_cents') }} as interest_paid,
    method,
    status,
    paid_on,
    _fivetran_deleted as is_reversed,
    _fivetran_synced as synced_at
from {{ source('servicing', 'repayments') }}
