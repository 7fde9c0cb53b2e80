with loans as (
    select * from {{ ref('int_loans_unioned') }}
),

payments as (
    select * from {{ ref('int_loan_payments') }}
),

branches as (
    select * from {{ ref('stg_branches') }}
),

products as (
    select * from {{ source('servicing', 'products') }}
    where not _fivetran_deleted
)

select
    loans.loan_key,
    loans.lender,
    loans.loan_id,
    loans.application_id,
    loans.borrower_id,
    loans.branch_id,
    branches.region,
    products.name as product_name,
    products.segment,
    loans.status,
    loans.funded_on,
    loans.term_months,
    loans.apr,
    loans.principal,
    loans.reported_balance,
    case
        when loans.lender = 'own' then round(loans.principal - coalesce(payments.principal_repaid, 0), 2)
        else loans.reported_balance
    end as balance,
    coalesce(payments.instalments_paid, 0) as instalments_paid,
    payments.last_paid_on
from loans
left join payments on loans.loan_id = payments.loan_id and loans.lender = 'own'
left join branches on loans.branch_id = branches.branch_id
left join products on loans.product_id = products.id
