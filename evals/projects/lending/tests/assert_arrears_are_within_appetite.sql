{{ config(severity='warn') }}

select branch_id, sum(balance_in_arrears) / sum(balance) as arrears_rate
from {{ ref('agg_portfolio') }}
group by branch_id
having sum(balance_in_arrears) / sum(balance) > 0.2
