{{ config(materialized='incremental', unique_key=['shipment_id', 'leg_number'], incremental_strategy='delete+insert') }}

with legs as (
    select * from {{ ref('stg_legs') }}
    {% if is_incremental() %}
    where synced_at >= (select max(synced_at) - interval '1 day' from {{ this }})
    {% endif %}
)

select
    legs.*,
    fuel.price_per_litre,
    round(legs.distance_km * (rates.rate_per_km + rates.litres_per_km * fuel.price_per_litre), 2) as leg_cost
from legs
left join {{ source('tms', 'rate_cards') }} as rates
    on legs.vehicle_class = rates.vehicle_class
left join {{ ref('stg_fuel_prices') }} as fuel
    on legs.planned_on = fuel.price_date
    and legs.country_code = fuel.country_code
