select loan_key, balance, reported_balance
from {{ ref('fct_loans') }}
where abs(balance - reported_balance) > 0.01
