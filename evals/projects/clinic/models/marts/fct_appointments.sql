with appointments as (
    select * from {{ ref('stg_appointments') }}
),

visits as (
    select * from {{ ref('stg_visits') }}
),

final as (
    select
        appointments.appointment_id,
        appointments.patient_id,
        appointments.provider_id,
        providers.specialty,
        locations.region,
        appointments.status,
        appointments.channel,
        appointments.referral_number,
        appointments.appointment_date,
        date_diff('day', appointments.booked_on, appointments.appointment_date) as lead_days,
        visits.visit_id,
        date_diff('minute', appointments.starts_at, visits.started_at) as wait_minutes
    from appointments
    left join visits on appointments.appointment_id = visits.appointment_id
    left join {{ ref('dim_providers') }} as providers on appointments.provider_id = providers.provider_id
    left join {{ ref('locations') }} as locations on appointments.location_id = locations.location_id
)

select * from final
