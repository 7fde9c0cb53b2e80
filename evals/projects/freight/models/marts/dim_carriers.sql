select id as carrier_id, carrier_name, tier, dbt_valid_from as tier_since
from {{ ref('carriers_snapshot') }}
where dbt_valid_to is null
