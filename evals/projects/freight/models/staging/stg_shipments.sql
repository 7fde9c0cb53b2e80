with source as (
    select * from {{ source('tms', 'shipments') }}
),

renamed as (
    select
        id as shipment_id,
        customer_id,
        depot_code,
        lower(service) as service_level,
        status,
        weight_kg,
        quoted_amount,
        booked_on,
        delivered_on,
        customer_reference,
        customs_reference
    from source
    where not _deleted
)

select * from renamed
