{{ config(materialized='ephemeral') }}

select
    loan_id,
    count(*) as instalments_paid,
    sum(principal_paid) as principal_repaid,
    sum(interest_paid) as interest_earned,
    max(paid_on) as last_paid_on
from {{ ref('stg_repayments') }}
where status = 'settled' and not is_reversed
group by loan_id
