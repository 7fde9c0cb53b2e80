select
    id as payer_id,
    code as payer_code,
    payer_class
from {{ source('billing', 'payers') }}
