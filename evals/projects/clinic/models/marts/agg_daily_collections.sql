{{ config(materialized='incremental', unique_key=['posted_on', 'billing_system', 'payment_method']) }}

select
    posted_on,
    billing_system,
    payment_method,
    count(*) as payments,
    sum(amount) as collected_amount
from {{ ref('fct_payments') }}
{% if is_incremental() %}
-- The last few days are worked out again, since payments can be posted late.
where posted_on >= (select max(posted_on) - 3 from {{ this }})
{% endif %}
group by 1, 2, 3
