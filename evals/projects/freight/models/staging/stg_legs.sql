select
    id as leg_id,
    shipment_id,
    leg_number,
    carrier_id,
    vehicle_class,
    country_code,
    distance_km,
    planned_on,
    is_driven,
    ferry_booking,
    _synced_at as synced_at
from {{ source('tms', 'legs') }}
