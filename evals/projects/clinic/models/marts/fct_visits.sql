{{ config(materialized='incremental', unique_key='visit_id') }}

with visits as (
    select * from {{ ref('stg_visits') }}
    {% if is_incremental() %}
    where _synced_at > (select max(_synced_at) from {{ this }})
    {% endif %}
)

select
    visits.visit_id,
    visits.appointment_id,
    visits.patient_id,
    visits.provider_id,
    visits.visit_date,
    extract(year from visits.visit_date) - patients.birth_year as patient_age,
    visits.procedure_code,
    fees.procedure_category,
    fees.standard_fee,
    visits.diagnosis_code,
    visits.duration_minutes,
    visits.signed_on is not null as is_signed,
    visits.interpreter_vendor,
    visits._synced_at
from visits
left join {{ ref('stg_patients') }} as patients on visits.patient_id = patients.patient_id
left join {{ ref('stg_fee_schedule') }} as fees on visits.procedure_code = fees.procedure_code
