select
    id as borrower_id,
    lower(email) as email,
    state,
    employment_status,
    employer_name,
    annual_income,
    created_at,
    updated_at
from {{ source('los', 'borrowers') }}
where not _fivetran_deleted
