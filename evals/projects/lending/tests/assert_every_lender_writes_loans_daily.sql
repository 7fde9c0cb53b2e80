{{ config(severity='warn') }}

with latest as (
    select lender, max(funded_on) as last_funded_on
    from {{ ref('fct_loans') }}
    where lender in ('own', 'harbor')
    group by lender
)

select * from latest
where last_funded_on < (select max(last_funded_on) from latest)
