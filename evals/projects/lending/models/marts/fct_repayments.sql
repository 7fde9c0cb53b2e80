{{ config(materialized='incremental', unique_key='repayment_id', incremental_strategy='delete+insert') }}

with repayments as (
    select * from {{ ref('stg_repayments') }}
    {% if is_incremental() %}
    where synced_at > (select max(synced_at) from {{ this }})
    {% endif %}
),

loans as (
    select * from {{ ref('int_loans_unioned') }}
)

select
    repayments.repayment_id,
    repayments.loan_id,
    loans.loan_key,
    loans.product_id,
    repayments.method,
    repayments.status,
    repayments.is_reversed,
    repayments.paid_on,
    repayments.paid_on - loans.funded_on as days_on_book,
    round(repayments.principal_paid + repayments.interest_paid, 2) as amount,
    repayments.synced_at
from repayments
left join loans on repayments.loan_id = loans.loan_id
