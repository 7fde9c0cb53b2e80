with source as (
    select * from {{ source('servicing', 'loans') }}
),

renamed as (
    select
        id as loan_id,
        application_id,
        borrower_id,
        product_id,
        branch_id,
        {{ to_dollars('principal_cents') }} as principal,
        {{ to_dollars('balance_cents') }} as reported_balance,
        apr,
        term_months,
        status,
        funded_on
    from source
    where not coalesce(_fivetran_deleted, false)
)

select * from renamed
