-- Loads one day's sync into the lending example's raw tables. Reads the variables `day` and `first_day`.
--
-- What borrowers did is worked out afresh, in temporary tables, and each system then reports its part.
-- `los` and `servicing` are upserted in place and deleted softly, as Fivetran does it. `partner`, `bureau` and
-- `sheets` are replaced whole, as Airbyte does it. The ledger is only added to.

-- A number in [0, 1) that depends on its arguments alone. random() would vary with threads and versions.
create or replace temp macro draw(what, key) as (md5_number_lower(what || ':' || key) % 1000000) / 1000000;
create or replace temp macro pick(what, key, choices) as choices[1 + floor(draw(what, key) * len(choices))::int];
create or replace temp macro draw_int(what, key, low, high) as low + floor(draw(what, key) * (high - low + 1))::int;
create or replace temp macro volume(what, day, usual) as
    round(usual * if(isodow(day) > 5, 0.7, 1) * (0.9 + 0.2 * draw(what, day)))::int;
create or replace temp macro today() as getvariable('day')::date;
-- The day of an event, or null while it is still to come.
create or replace temp macro so_far(day) as if(day <= today(), day, null);
-- The first sync holds the whole backlog.
create or replace temp macro in_sync(day) as day = today() or today() = getvariable('first_day');
create or replace temp macro office_time(day, key) as day + to_seconds(draw_int('time', key, 7 * 3600, 16 * 3600));
create or replace temp macro synced_at(day, minute) as day + interval 17 hour + to_minutes(minute);

create or replace temp table calendar as
select day::date as day
from generate_series(getvariable('first_day') - 120, today(), interval 1 day) as days (day);

-- The bridging loan was withdrawn a month before the first day.
create or replace temp table rate_card as
from (values
    (1, 'Starter', 'personal', 2490, 300),
    (2, 'Everyday', 'personal', 1890, 200),
    (3, 'Home repair', 'personal', 1290, 200),
    (4, 'Working capital', 'business', 1590, 250),
    (5, 'Equipment', 'business', 1090, 150),
    (6, 'Bridging', 'business', 2090, 400)
) as products (product, name, segment, apr_bps, fee_bps);

-- Two sign-ups a day wait for an identity check, so they are synced a day after their applications.
create or replace temp table people as
select
    *,
    nth < 2 as is_late,
    day + is_late::int as known_on,
    if(draw('moves', person) < 0.4, so_far(day + draw_int('move', person, 2, 120)), null) as moved_on
from (
    select 1000 + row_number() over (order by day, nth) as person, day, nth
    from (select day, unnest(range(volume('signups', day, 30))) as nth from calendar)
);

create or replace temp table requests as
select
    *,
    so_far(day + (is_late or draw('referred', request) < 0.3)::int) as decided_on,
    draw('approved', request) < 0.65 as is_approved,
    if(not is_approved and draw('purged', request) < 0.18, so_far(day + draw_int('purge', request, 3, 25)), null) as purged_on,
    draw_int('product', request, 1, if(day < getvariable('first_day') - 30, 6, 5)) as product,
    draw_int('branch', request, 1, 12) as branch,
    round(10 * pow(25, draw('amount', request)))::bigint * 5000 as amount
from (
    select 70000 + row_number() over (order by day, nth) as request, day, person, is_late
    from (
        select day, nth, person, is_late from people
        union all
        select day, 100 + nth, draw_int('returns', day || '/' || nth, 1001, latest), false
        from (
            select day + 1 as day, max(person) as latest, unnest(range(volume('repeats', day + 1, 12))) as nth
            from people
            where day < today()
            group by people.day
        )
    )
);

-- A loan that is cancelled in its cooling-off week is deleted.
create or replace temp table advances as
select
    *,
    pick('term', loan, [3, 6, 6, 12, 12, 24]) as term,
    if(draw('cancelled', loan) < 0.09, so_far(funded_on + draw_int('cancel', loan, 1, 6)), null) as cancelled_on
from (
    select
        10000 + row_number() over (order by decided_on, request) as loan,
        request, person, product, branch, amount, apr_bps, fee_bps, decided_on as funded_on
    from requests
    join rate_card using (product)
    where is_approved and decided_on is not null
);

-- A direct debit clears the next day. A payment that staff post by hand has no method; none has been of late.
create or replace temp table instalments as
select
    300000 + row_number() over (order by paid_on, loan) as instalment,
    *,
    if(
        paid_on < getvariable('first_day') - 10 and draw('by hand', key) < 0.01,
        null,
        pick('method', loan, ['direct_debit', 'direct_debit', 'card', 'bank_transfer'])
    ) as method,
    so_far(paid_on + (method is not distinct from 'direct_debit')::int) as cleared_on,
    draw('bounced', key) < 0.05 as is_bounced,
    if(draw('reversed', key) < 0.025, so_far(paid_on + draw_int('reversal', key, 2, 4)), null) as reversed_on,
    cleared_on is not null and not is_bounced and reversed_on is null as is_paid
from (
    select
        loan, nth, loan || '/' || nth as key, funded_on + 30 * nth::int as paid_on,
        amount * nth // term - amount * (nth - 1) // term as principal,
        (amount - amount * (nth - 1) // term) * apr_bps // 120000 as interest
    from (select *, unnest(range(1, term + 1)) as nth from advances where cancelled_on is null)
)
where paid_on <= today();

create or replace temp table borrowers_synced as
select
    person as id,
    'borrower' || person || '@example.com' as email,
    pick('state', person || '/' || (moved_on is null), ['OH', 'OH', 'PA', 'PA', 'MI', 'IN', 'KY']) as state,
    pick('employment', person, ['employed', 'employed', 'employed', 'self_employed', 'retired']) as employment_status,
    if(employment_status = 'employed', 'Employer ' || draw_int('employer', person, 1, 400), null) as employer_name,
    round(240 * pow(6, draw('income', person)))::int * if(moved_on is null, 100, 105) as annual_income,
    office_time(day, person) as created_at,
    office_time(coalesce(moved_on, known_on), person) as updated_at,
    false as _fivetran_deleted,
    synced_at(coalesce(moved_on, known_on), 2) as _fivetran_synced
from people
where known_on <= today() and in_sync(coalesce(moved_on, known_on));

create or replace temp table applications_synced as
select
    request as id,
    person as borrower_id,
    product as product_id,
    pick('channel', request, ['web', 'web', 'branch', 'broker']) as channel,
    amount as requested_cents,
    case when decided_on is null then 'in_review' when is_approved then 'approved' else 'declined' end as status,
    if(status = 'declined', draw_int('reason', request, 11, 19), null) as decline_code,
    office_time(day, request) as submitted_at,
    office_time(decided_on, request) + to_minutes(draw_int('wait', request, 5, 50)) as decided_at,
    purged_on is not null as _fivetran_deleted,
    synced_at(greatest(day, decided_on, purged_on), 3) as _fivetran_synced
from requests
where in_sync(greatest(day, decided_on, purged_on));

create or replace temp table loans_synced as
select
    loan as id,
    request as application_id,
    person as borrower_id,
    product as product_id,
    branch as branch_id,
    amount as principal_cents,
    (amount - coalesce(repaid, 0))::bigint as balance_cents,
    apr_bps / 100 as apr,
    term as term_months,
    case when repaid = amount then 'repaid' when has_missed then 'arrears' else 'current' end as status,
    funded_on,
    cancelled_on is not null as _fivetran_deleted,
    synced_at(greatest(funded_on, cancelled_on, posted_on), 10) as _fivetran_synced
from advances
left join (
    select
        loan,
        sum(principal) filter (is_paid) as repaid,
        bool_or(cleared_on is not null and not is_paid) as has_missed,
        max(greatest(cleared_on, reversed_on)) as posted_on
    from instalments
    group by loan
) using (loan)
where in_sync(greatest(funded_on, cancelled_on, posted_on));

create or replace temp table repayments_synced as
select
    instalment as id,
    loan as loan_id,
    nth as instalment_number,
    principal as principal_cents,
    interest as interest_cents,
    method,
    case when cleared_on is null then 'pending' when is_bounced then 'failed' else 'settled' end as status,
    paid_on,
    reversed_on is not null as _fivetran_deleted,
    synced_at(greatest(paid_on, cleared_on, reversed_on), 12) as _fivetran_synced
from instalments
where in_sync(greatest(paid_on, cleared_on, reversed_on));

-- A reversal is posted on its own day, and takes effect on the day of what it reverses.
create or replace temp table postings as
with movements as (
    select 'disbursements' as account, funded_on as effective_on, funded_on as made_on, cancelled_on as undone_on, amount
    from advances
    union all
    select 'origination_fees', funded_on, funded_on, null, amount * fee_bps // 10000 from advances
    union all
    select 'collections', paid_on, cleared_on, reversed_on, principal + interest from instalments where not is_bounced
)
select account, effective_on, posted_on, sum(amount)::bigint as amount_cents, synced_at(posted_on, 30) as _loaded_at
from (
    select account, effective_on, made_on as posted_on, amount from movements
    union all
    select account, effective_on, undone_on, -amount from movements
)
where posted_on is not null and in_sync(posted_on)
group by account, effective_on, posted_on;

begin;

create schema if not exists los;
create schema if not exists servicing;
create schema if not exists partner;
create schema if not exists bureau;
create schema if not exists sheets;
create schema if not exists finance;

create table if not exists los.borrowers as from borrowers_synced limit 0;
delete from los.borrowers where id in (select id from borrowers_synced);
insert into los.borrowers from borrowers_synced order by id;

create table if not exists los.applications as from applications_synced limit 0;
delete from los.applications where id in (select id from applications_synced);
insert into los.applications from applications_synced order by id;

create table if not exists servicing.loans as from loans_synced limit 0;
delete from servicing.loans where id in (select id from loans_synced);
insert into servicing.loans from loans_synced order by id;

create table if not exists servicing.repayments as from repayments_synced limit 0;
delete from servicing.repayments where id in (select id from repayments_synced);
insert into servicing.repayments from repayments_synced order by id;

create table if not exists servicing.products as
select
    product as id, name, segment, fee_bps,
    false as _fivetran_deleted,
    synced_at(getvariable('first_day') - 30, 10) as _fivetran_synced
from rate_card;

create table if not exists finance.ledger as from postings limit 0;
insert into finance.ledger from postings order by posted_on, account, effective_on;

create or replace table partner.loans as
select
    loan as loan_number,
    'harbor' as lender,
    draw_int('product', loan, 1, 5) as product_code,
    draw_int('branch', loan, 1, 12) as branch_code,
    round(10 * pow(25, draw('amount', loan))) * 50 as amount,
    pick('term', loan, [6, 12, 24]) as months,
    round(amount * greatest(0, 1 - ((today() - day) // 30) / months), 2) as outstanding,
    pick('rate', loan, [0.119, 0.149, 0.179, 0.229])::double as interest_rate,
    if(today() - day > 35 and draw('late', loan) < 0.08, 'LATE', 'OPEN') as state,
    day as start_date,
    synced_at(today(), 20) as _airbyte_extracted_at
from (
    select 500000 + row_number() over (order by day, nth) as loan, day
    from (select day, unnest(range(volume('partner', day, 14))) as nth from calendar)
)
order by loan;

-- A thin file has no score. Each file is scored again once a month.
create or replace table bureau.scores as
select
    person as borrower_id,
    pick('bureau', person, ['north', 'north', 'central', 'union']) as bureau,
    today() - ((today() - day) % 30)::int as scored_on,
    if(
        draw('thin', person) < 0.015,
        null,
        draw_int('score', person, 540, 800) + draw_int('drift', person || '/' || scored_on, -15, 15)
    ) as score,
    synced_at(today(), 22) as _airbyte_extracted_at
from people
order by person;

create or replace table sheets.branches as
select
    branch as branch_id,
    'main' as network,
    'Branch ' || branch as branch_name,
    ['east', 'central', 'west'][1 + branch % 3] as region,
    synced_at(today(), 24) as _airbyte_extracted_at
from range(1, 13) as branches (branch);

commit;
