with source as (
    select * from {{ source('ehr', 'appointments') }}
),

renamed as (
    select
        id as appointment_id,
        patient_id,
        provider_id,
        location_id,
        visit_type_id,
        lower(status) as status,
        channel,
        referral_number,
        booked_on,
        starts_at,
        cast(starts_at as date) as appointment_date
    from source
    where not _is_deleted
)

select * from renamed
