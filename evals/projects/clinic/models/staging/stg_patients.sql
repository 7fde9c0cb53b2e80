select
    id as patient_id,
    mrn,
    birth_year,
    language,
    postal_code,
    merged_into_id,
    registered_on
from {{ source('ehr', 'patients') }}
