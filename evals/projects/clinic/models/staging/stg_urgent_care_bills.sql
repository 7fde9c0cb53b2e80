select
    bill_no as claim_id,
    site_id as location_id,
    payer_id,
    case state
        when 'OPEN' then 'submitted'
        when 'SETTLED' then 'paid'
        when 'REJECTED' then 'denied'
    end as status,
    total as billed_amount,
    date_of_service as service_date
from {{ source('urgent_care', 'bills') }}
