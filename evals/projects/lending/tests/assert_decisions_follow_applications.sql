{{ config(severity='warn') }}

select application_id, submitted_at, decided_at
from {{ ref('stg_applications') }}
where decided_at < submitted_at
