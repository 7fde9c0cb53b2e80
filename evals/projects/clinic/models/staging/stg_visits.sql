with source as (
    select * from {{ source('ehr', 'visits') }}
),

renamed as (
    select
        id as visit_id,
        appointment_id,
        patient_id,
        provider_id,
        location_id,
        procedure_code,
        diagnosis_code,
        started_at,
        cast(started_at as date) as visit_date,
        duration_minutes,
        signed_on,
        interpreter_vendor,
        _synced_at
    from source
)

select * from renamed
