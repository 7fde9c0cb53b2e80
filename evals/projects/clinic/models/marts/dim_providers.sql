select
    providers.id as provider_id,
    providers.npi,
    providers.specialty,
    providers.weekly_hours / 40.0 as fte,
    locations.location_name as home_location,
    providers.dbt_valid_from as current_since
from {{ ref('snap_providers') }} as providers
left join {{ ref('locations') }} as locations on providers.location_id = locations.location_id
where providers.dbt_valid_to is null
