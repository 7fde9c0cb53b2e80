with costs as (
    select planned_on, sum(leg_cost) as cost from {{ ref('fct_legs') }} group by 1
)

select ledger.posted_on, ledger.amount, costs.cost
from {{ source('finance', 'ledger') }} as ledger
left join costs on ledger.posted_on = costs.planned_on
where ledger.account = 'haulage' and abs(ledger.amount - coalesce(costs.cost, 0)) > 1
