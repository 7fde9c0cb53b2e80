with collected as (
    select posted_on, sum(amount) as amount
    from {{ ref('fct_payments') }}
    group by 1
)

select ledger.posted_on, ledger.amount as ledger_amount, collected.amount as collected_amount
from {{ source('finance', 'ledger') }} as ledger
left join collected on ledger.posted_on = collected.posted_on
where ledger.account = 'cash'
    and abs(ledger.amount - coalesce(collected.amount, 0)) > 0.01
