select loans.loan_key, applications.application_id, applications.status
from {{ ref('fct_loans') }} as loans
inner join {{ ref('stg_applications') }} as applications on loans.application_id = applications.application_id
where applications.status != 'approved'
