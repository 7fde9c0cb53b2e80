with source as (
    select * from {{ source('los', 'applications') }}
),

renamed as (
    select
        id as application_id,
        borrower_id,
        product_id,
        channel,
        {{ to_dollars('requested_cents') }} as requested_amount,
        status,
        decline_code,
        submitted_at,
        decided_at
    from source
    where not _fivetran_deleted
)

select * from renamed
