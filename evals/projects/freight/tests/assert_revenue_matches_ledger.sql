with ledger as (
    select posted_on, amount from {{ source('finance', 'ledger') }} where account = 'revenue'
)

select coalesce(daily.issued_on, ledger.posted_on) as posted_on, daily.revenue, ledger.amount
from {{ ref('agg_daily_revenue') }} as daily
full join ledger on daily.issued_on = ledger.posted_on
where coalesce(daily.revenue, 0) != coalesce(ledger.amount, 0)
