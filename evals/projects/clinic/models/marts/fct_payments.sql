{{ config(materialized='incremental', unique_key='payment_id') }}

select
    payments.payment_id,
    claims.claim_key,
    claims.billing_system,
    claims.payer_id,
    payments.payment_method,
    payments.amount,
    payments.posted_on,
    payments._synced_at
from {{ ref('stg_payments') }} as payments
left join {{ ref('int_claims_unioned') }} as claims on payments.claim_id = claims.claim_id
{% if is_incremental() %}
where payments._synced_at > (select max(_synced_at) from {{ this }})
{% endif %}
