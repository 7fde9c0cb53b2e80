with summary as (
    select branch_id, sum(principal) as principal from {{ ref('agg_portfolio') }} group by 1
),

detail as (
    select branch_id, sum(principal) as principal from {{ ref('fct_loans') }} group by 1
)

select detail.branch_id, summary.principal as in_summary, detail.principal as in_detail
from detail
left join summary on detail.branch_id = summary.branch_id
where summary.principal is distinct from detail.principal
