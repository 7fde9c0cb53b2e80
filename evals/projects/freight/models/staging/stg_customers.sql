select id as customer_id, company_name, sector, payment_terms_days, parent_account
from {{ source('tms', 'customers') }}
