with modelled as (
    select funded_on as effective_on, sum(principal) as amount
    from {{ ref('fct_loans') }}
    where lender = 'own'
    group by 1
),

booked as (
    select effective_on, {{ to_dollars('sum(amount_cents)') }} as amount
    from {{ source('finance', 'ledger') }}
    where account = 'disbursements'
    group by 1
)

select effective_on, modelled.amount as modelled, booked.amount as booked
from modelled
full join booked using (effective_on)
where abs(coalesce(modelled.amount, 0) - coalesce(booked.amount, 0)) > 0.5
