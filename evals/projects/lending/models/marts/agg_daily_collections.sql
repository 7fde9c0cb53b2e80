{{ config(materialized='incremental', unique_key=['paid_on', 'method'], incremental_strategy='delete+insert') }}

-- A payment can clear, or be reversed, for some days, so the last week is worked out again.
select
    paid_on,
    method,
    count(*) as attempts,
    count(case when status = 'failed' then 1 end) as failures,
    round(sum(case when status = 'settled' and not is_reversed then amount else 0 end), 2) as collected
from {{ ref('fct_repayments') }}
{% if is_incremental() %}
where paid_on >= (select max(paid_on) - 7 from {{ this }})
{% endif %}
group by paid_on, method
