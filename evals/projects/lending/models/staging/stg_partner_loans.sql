select
    loan_number as loan_id,
    lender,
    product_code as product_id,
    branch_code as branch_id,
    amount as principal,
    outstanding as reported_balance,
    round(interest_rate * 100, 2) as apr,
    months as term_months,
    case state
        when 'OPEN' then 'current'
        when 'LATE' then 'arrears'
        when 'CLOSED' then 'repaid'
    end as status,
    start_date as funded_on
from {{ source('partner', 'loans') }}
