select claims.claim_key, visits.visit_id, claims.billed_amount, visits.standard_fee
from {{ ref('fct_claims') }} as claims
inner join {{ ref('fct_visits') }} as visits on claims.visit_id = visits.visit_id
where abs(claims.billed_amount - visits.standard_fee) > 0.01
