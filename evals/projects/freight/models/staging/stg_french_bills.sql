select
    bill_no as invoice_id,
    shipment_ref as shipment_id,
    bill_date as issued_on,
    cast(total_cents / 100.0 as decimal(12, 2)) as amount,
    'EUR' as currency,
    case state when 'P' then 'paid' when 'O' then 'open' else state end as status
from {{ source('billing_fr', 'bills') }}
