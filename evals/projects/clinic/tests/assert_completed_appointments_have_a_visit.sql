select appointment_id, appointment_date
from {{ ref('fct_appointments') }}
where status = 'completed' and visit_id is null
