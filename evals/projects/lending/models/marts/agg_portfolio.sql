with grouped as (
    select
        branch_id,
        lender,
        product_name,
        count(*) as loans,
        sum(principal) as principal,
        sum(balance) as balance,
        sum(case when status = 'arrears' then balance else 0 end) as balance_in_arrears
    from {{ ref('fct_loans') }}
    group by 1, 2, 3
)

select
    *,
    balance / nullif(sum(balance) over (partition by branch_id), 0) as share_of_branch
from grouped
