with shipments as (
    select * from {{ ref('stg_shipments') }}
),

costs as (
    select * from {{ ref('int_shipment_costs') }}
)

select
    shipments.*,
    customers.sector,
    depots.region,
    costs.leg_count,
    costs.distance_km,
    costs.haulage_cost,
    shipments.quoted_amount - costs.haulage_cost as margin,
    shipments.delivered_on - shipments.booked_on as transit_days
from shipments
left join {{ ref('stg_customers') }} as customers on shipments.customer_id = customers.customer_id
left join {{ ref('depots') }} as depots on shipments.depot_code = depots.depot_code
left join costs on shipments.shipment_id = costs.shipment_id
