with practice as (
    select
        'practice' as billing_system,
        claims.claim_id,
        claims.visit_id,
        visits.location_id,
        claims.payer_id,
        claims.status,
        claims.billed_amount,
        claims.service_date
    from {{ ref('stg_claims') }} as claims
    left join {{ ref('stg_visits') }} as visits on claims.visit_id = visits.visit_id
),

urgent_care as (
    select
        'urgent_care' as billing_system,
        claim_id,
        cast(null as integer) as visit_id,
        location_id,
        payer_id,
        status,
        billed_amount,
        service_date
    from {{ ref('stg_urgent_care_bills') }}
),

unioned as (
    select * from practice
    union all
    select * from urgent_care
)

select
    billing_system || '-' || claim_id as claim_key,
    *
from unioned
