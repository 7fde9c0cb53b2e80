select 'group' as billing_system, * from {{ ref('stg_invoices') }}
union all
select 'france' as billing_system, * from {{ ref('stg_french_bills') }}
