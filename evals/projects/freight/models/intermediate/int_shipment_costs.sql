select
    shipment_id,
    count(*) as leg_count,
    sum(distance_km) as distance_km,
    sum(leg_cost) as haulage_cost
from {{ ref('fct_legs') }}
group by 1
