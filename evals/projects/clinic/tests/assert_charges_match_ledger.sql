with billed as (
    select service_date, sum(billed_amount) as amount
    from {{ ref('fct_claims') }}
    group by 1
),

ledger as (
    select posted_on, amount
    from {{ source('finance', 'ledger') }}
    where account = 'charges'
)

select
    coalesce(billed.service_date, ledger.posted_on) as service_date,
    billed.amount as billed_amount,
    ledger.amount as ledger_amount
from billed
full outer join ledger on billed.service_date = ledger.posted_on
where coalesce(billed.amount, 0) != coalesce(ledger.amount, 0)
