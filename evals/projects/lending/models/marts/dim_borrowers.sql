with borrowers as (
    select * from {{ ref('snap_borrowers') }}
    where dbt_valid_to is null
),

scores as (
    select * from {{ ref('stg_credit_scores') }}
),

borrowing as (
    select
        borrower_id,
        count(*) as loans,
        sum(principal) as borrowed,
        min(funded_on) as first_funded_on
    from {{ ref('stg_loans') }}
    group by borrower_id
)

select
    borrowers.borrower_id,
    borrowers.email,
    borrowers.state,
    borrowers.employment_status,
    borrowers.employer_name,
    borrowers.annual_income,
    scores.credit_score,
    case
        when scores.credit_score >= 720 then 'prime'
        when scores.credit_score >= 620 then 'near_prime'
        when scores.credit_score is not null then 'subprime'
    end as risk_band,
    coalesce(borrowing.loans, 0) as loans,
    coalesce(borrowing.borrowed, 0) as borrowed,
    borrowing.first_funded_on,
    borrowers.dbt_valid_from as last_changed_at
from borrowers
left join scores on borrowers.borrower_id = scores.borrower_id
left join borrowing on borrowers.borrower_id = borrowing.borrower_id
