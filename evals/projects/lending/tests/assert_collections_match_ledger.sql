with modelled as (
    select paid_on as effective_on, sum(collected) as amount
    from {{ ref('agg_daily_collections') }}
    group by 1
),

booked as (
    select effective_on, {{ to_dollars('sum(amount_cents)') }} as amount
    from {{ source('finance', 'ledger') }}
    where account = 'collections'
    group by 1
)

select effective_on, modelled.amount as modelled, booked.amount as booked
from modelled
full join booked using (effective_on)
where abs(coalesce(modelled.amount, 0) - coalesce(booked.amount, 0)) > 0.5
