select
    id as claim_id,
    visit_id,
    payer_id,
    secondary_payer_id,
    revenue_code,
    status,
    {{ cents_to_dollars('billed_cents') }} as billed_amount,
    service_date
from {{ source('billing', 'claims') }}
