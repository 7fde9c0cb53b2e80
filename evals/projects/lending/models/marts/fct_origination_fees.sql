{{ config(materialized='incremental', unique_key='loan_id', incremental_strategy='delete+insert') }}

-- The fee is earned on funding, and is kept if the loan is cancelled, so deleted loans count.
select
    loans.id as loan_id,
    loans.product_id,
    loans.funded_on,
    {{ to_dollars('loans.principal_cents * products.fee_bps / 10000') }} as fee
from {{ source('servicing', 'loans') }} as loans
inner join {{ source('servicing', 'products') }} as products on loans.product_id = products.id
{% if is_incremental() %}
where loans.funded_on > (select max(funded_on) from {{ this }})
{% endif %}
