select
    network || '-' || branch_id as branch_key,
    branch_id,
    network,
    branch_name,
    region
from {{ source('sheets', 'branches') }}
