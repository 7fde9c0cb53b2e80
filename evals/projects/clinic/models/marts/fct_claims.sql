with claims as (
    select * from {{ ref('int_claims_unioned') }}
),

paid as (
    select
        claim_id,
        sum(amount) as paid_amount,
        max(posted_on) as last_paid_on
    from {{ ref('stg_payments') }}
    group by 1
),

final as (
    select
        claims.claim_key,
        claims.claim_id,
        claims.billing_system,
        claims.visit_id,
        claims.location_id,
        claims.payer_id,
        payers.payer_class,
        claims.status,
        claims.service_date,
        claims.billed_amount,
        coalesce(paid.paid_amount, 0) as paid_amount,
        paid.last_paid_on
    from claims
    left join paid on claims.claim_id = paid.claim_id
    left join {{ ref('stg_payers') }} as payers on claims.payer_id = payers.payer_id
)

select * from final
