select
    procedure_code,
    category as procedure_category,
    {{ cents_to_dollars('fee_cents') }} as standard_fee
from {{ source('ehr', 'fee_schedule') }}
