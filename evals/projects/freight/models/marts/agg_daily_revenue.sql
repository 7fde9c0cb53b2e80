select
    issued_on,
    count(*) as invoice_count,
    sum(amount) as revenue,
    sum(case when status = 'open' then amount else 0 end) as outstanding
from {{ ref('fct_invoices') }}
group by 1
