select
    id as payment_id,
    claim_id,
    method as payment_method,
    {{ cents_to_dollars('amount_cents') }} as amount,
    posted_on,
    _synced_at
from {{ source('billing', 'payments') }}
