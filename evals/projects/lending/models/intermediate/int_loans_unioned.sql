with own as (
    select
        'own' as lender, loan_id, application_id, borrower_id, product_id, branch_id,
        principal, reported_balance, apr, term_months, status, funded_on
    from {{ ref('stg_loans') }}
),

partners as (
    select
        lender, loan_id, null as application_id, null as borrower_id, product_id, branch_id,
        principal, reported_balance, apr, term_months, status, funded_on
    from {{ ref('stg_partner_loans') }}
),

unioned as (
    select * from own
    union all
    select * from partners
)

select lender || '-' || loan_id as loan_key, * from unioned
