-- Loads one day's batch into the clinic example's raw tables. Reads the variables `day` and `first_day`.
--
-- What happened at the clinics is worked out afresh, in temporary tables, and each system then reports its
-- part. No fault planted in a raw table can leak into the ledger.

-- A number in [0, 1) that depends on its arguments alone. random() would vary with threads and versions.
create or replace temp macro draw(what, key) as (md5_number_lower(what || ':' || key) % 1000000) / 1000000;
create or replace temp macro below(what, key, n) as floor(draw(what, key) * n)::int;
create or replace temp macro pick(what, key, choices) as choices[1 + below(what, key, len(choices))];
create or replace temp macro load_day() as getvariable('day');
create or replace temp macro opened_on() as getvariable('first_day') - 45;
-- Null while it is still to come.
create or replace temp macro so_far(day) as if(day <= load_day(), day, null);
create or replace temp macro edited_at(day, key) as day + to_seconds(8 * 3600 + below('edit', key, 8 * 3600));
create or replace temp macro synced_at(day) as day + interval 17 hour;
-- The first batch holds the whole backlog.
create or replace temp macro in_batch(synced) as synced::date = load_day() or load_day() = getvariable('first_day');

create or replace temp table calendar as
select opened_on() + nth::int as day, nth::int as day_number from range(load_day() - opened_on() + 8) as days (nth);

create or replace temp table procedures as
from (values
    ('OV-BRIEF', 'office', 8540), ('OV-ROUTINE', 'office', 12815), ('OV-LONG', 'office', 18790),
    ('NEW-INTAKE', 'office', 21460), ('WELL-ADULT', 'preventive', 19935), ('WELL-CHILD', 'preventive', 16270),
    ('FLU-CLINIC', 'preventive', 8810), ('ECG', 'diagnostic', 9645), ('SPIROMETRY', 'diagnostic', 11230),
    ('JOINT-INJ', 'procedure', 24385), ('SKIN-BIOPSY', 'procedure', 27720), ('WOUND-CARE', 'procedure', 15555)
) as listed (code, category, fee_cents);

-- Each day's first six slots are for new patients, whose record is made when they first come in. Two of
-- them book ahead, so their appointments arrive before they do.
create or replace temp table slots as
select
    (100000 + row_number() over (order by day, nth))::int as slot,
    day,
    if(nth < 6, 901 + 6 * day_number + nth, 1 + below('patient', slot_key, 900 + 6 * greatest(day_number - 8, 0)))::int as patient,
    1 + below('provider', slot_key, 36) as provider,
    day - case when nth < 2 then 3 when nth < 6 then 0 else below('lead', slot_key, 8) end as booked_on,
    day + to_minutes(8 * 60 + 15 * below('time', slot_key, 30)) as starts_at,
    if(nth < 6, 1, pick('type', slot_key, [2, 2, 2, 3, 4])) as visit_type,
    case
        when nth < 6 then 'completed'
        when draw('outcome', slot_key) < 0.035 then 'deleted'
        when draw('outcome', slot_key) < 0.11 then 'cancelled'
        when draw('outcome', slot_key) < 0.18 then 'no_show'
        else 'completed'
    end as outcome
from (
    select *, day_number || '/' || nth as slot_key
    from (select *, unnest(range(if(isodow(day) > 5, 30, 76) + below('slots', day, 9))) as nth from calendar)
);

create or replace temp table encounters as
select seen.*, fee_cents
from (
    select
        *,
        slot + 400000 as visit,
        case
            when visit_type = 1 then 'NEW-INTAKE'
            when day < opened_on() + 25 and draw('flu', slot) < 0.08 then 'FLU-CLINIC'
            else pick('procedure', slot, [
                'OV-BRIEF', 'OV-BRIEF', 'OV-ROUTINE', 'OV-ROUTINE', 'OV-ROUTINE', 'OV-LONG', 'WELL-ADULT',
                'WELL-CHILD', 'ECG', 'SPIROMETRY', 'JOINT-INJ', 'SKIN-BIOPSY', 'WOUND-CARE'
            ])
        end as code
    from slots
    where outcome = 'completed' and day <= load_day()
) as seen
join procedures using (code);

create or replace temp table charges as
select
    *,
    day + 4 + below('wait', claim, 9) as decided_on,
    draw('denied', claim) < 0.08 as is_denied
from (
    select slot + 600000 as claim, visit, day, 1 + below('payer', patient, 8) as payer, fee_cents as cents from encounters
    union all
    select (20000 + row_number() over (order by day, nth))::int, null, day, 1 + below('payer', day || '/' || nth, 8),
        pick('bill', day || '/' || nth, [13510, 17525, 22490, 31045])
    from (select day, unnest(range(14 + below('walk-ins', day, 5))) as nth from calendar where day <= load_day())
);

create or replace temp table receipts as
select claim * 2 as id, claim, day, pick('method', claim, ['card', 'card', 'card', 'cash']) as method, 2000 as cents
from charges where draw('copay', claim) < 0.45
union all
select claim * 2 + 1, claim, decided_on, pick('remit', claim, ['eft', 'eft', 'eft', 'check']), round(cents * (0.54 + 0.02 * payer))::int
from charges where not is_denied and decided_on <= load_day();

-- Each upserted table as its system holds it today.

create or replace temp table patients_now as
select
    id,
    'MRN' || (3000000 + id) as mrn,
    1938 + below('born', id, 84) as birth_year,
    pick('language', id, ['en', 'en', 'en', 'en', 'es', 'es', 'vi', 'zh']) as language,
    (97001 + below('postcode', id || '/' || changed_on, 40))::text as postal_code,
    null::int as merged_into_id,
    registered_on,
    edited_at(changed_on, id) as updated_at,
    synced_at(changed_on) as _synced_at
from (
    select *, greatest(registered_on, so_far(opened_on() + below('moved', id, 200))) as changed_on
    from (
        select id::int as id, opened_on() + if(id <= 900, -8 - below('joined', id, 700), (id - 901) // 6)::int as registered_on
        from range(1, 901 + 6 * (load_day() - opened_on() + 1)) as ids (id)
    )
);

-- Two providers are edited each day, in turn.
create or replace temp table providers_now as
select
    id::int as id,
    (1400000000 + id * 7919)::text as npi,
    pick('specialty', id, ['family', 'family', 'internal', 'pediatrics', 'dermatology', 'orthopedics']) as specialty,
    (1 + id % 5)::int as location_id,
    pick('hours', id || '/' || changed_on, [20, 24, 32, 36, 40]) as weekly_hours,
    edited_at(changed_on, id) as updated_at,
    synced_at(changed_on) as _synced_at
from (select id, load_day() - ((load_day() - opened_on() + id) % 18)::int as changed_on from range(1, 37) as ids (id));

create or replace temp table fee_schedule_now as
select code as procedure_code, category, fee_cents, edited_at(opened_on(), code) as updated_at, synced_at(opened_on()) as _synced_at
from procedures;

create or replace temp table appointments_now as
select
    slot as id,
    patient as patient_id,
    provider as provider_id,
    1 + provider % 5 as location_id,
    visit_type as visit_type_id,
    if(day > load_day() or outcome = 'deleted', 'scheduled', outcome) as status,
    pick('channel', slot, ['phone', 'phone', 'portal', 'front_desk']) as channel,
    booked_on,
    starts_at,
    null::text as referral_number,
    edited_at(changed_on, slot) as updated_at,
    outcome = 'deleted' and day <= load_day() as _is_deleted,
    synced_at(changed_on) as _synced_at
from (select *, greatest(booked_on, so_far(day)) as changed_on from slots where booked_on <= load_day());

create or replace temp table visits_now as
select
    visit as id,
    slot as appointment_id,
    patient as patient_id,
    provider as provider_id,
    1 + provider % 5 as location_id,
    code as procedure_code,
    if(draw('uncoded', slot) < 0.015, null, pick('diagnosis', slot, ['I10', 'E11.9', 'J06.9', 'M54.5', 'Z00.00', 'L30.9', 'F41.1'])) as diagnosis_code,
    starts_at + to_minutes(below('late', slot, 20)) as started_at,
    10 + below('length', slot, 45) as duration_minutes,
    signed_on,
    null::text as interpreter_vendor,
    synced_at(greatest(day, signed_on)) as _synced_at
from (select *, so_far(day + below('signed', slot, 4)) as signed_on from encounters);

create or replace temp table claims_now as
select
    claim as id,
    visit as visit_id,
    payer as payer_id,
    pick('revenue', claim, [510, 510, 510, 514, 515, 517, 519]) as revenue_code,
    case when decided_on > load_day() then 'submitted' when is_denied then 'denied' else 'paid' end as status,
    cents as billed_cents,
    day as service_date,
    null::int as secondary_payer_id,
    edited_at(changed_on, claim) as updated_at,
    synced_at(changed_on) as _synced_at
from (select *, greatest(day, so_far(decided_on)) as changed_on from charges where visit is not null);

create or replace temp table payments_now as
select id, claim as claim_id, method, cents as amount_cents, day as posted_on, synced_at(day) as _synced_at from receipts;

begin;

create schema if not exists ehr;
create schema if not exists billing;
create schema if not exists urgent_care;
create schema if not exists finance;

create table if not exists ehr.patients as from patients_now limit 0;
delete from ehr.patients where id in (select id from patients_now where in_batch(_synced_at));
insert into ehr.patients from patients_now where in_batch(_synced_at) order by id;

create table if not exists ehr.providers as from providers_now limit 0;
delete from ehr.providers where id in (select id from providers_now where in_batch(_synced_at));
insert into ehr.providers from providers_now where in_batch(_synced_at) order by id;

create table if not exists ehr.fee_schedule as from fee_schedule_now limit 0;
delete from ehr.fee_schedule where procedure_code in (select procedure_code from fee_schedule_now where in_batch(_synced_at));
insert into ehr.fee_schedule from fee_schedule_now where in_batch(_synced_at) order by procedure_code;

create table if not exists ehr.appointments as from appointments_now limit 0;
delete from ehr.appointments where id in (select id from appointments_now where in_batch(_synced_at));
insert into ehr.appointments from appointments_now where in_batch(_synced_at) order by id;

create table if not exists ehr.visits as from visits_now limit 0;
delete from ehr.visits where id in (select id from visits_now where in_batch(_synced_at));
insert into ehr.visits from visits_now where in_batch(_synced_at) order by id;

create table if not exists billing.claims as from claims_now limit 0;
delete from billing.claims where id in (select id from claims_now where in_batch(_synced_at));
insert into billing.claims from claims_now where in_batch(_synced_at) order by id;

create table if not exists billing.payments as from payments_now limit 0;
delete from billing.payments where id in (select id from payments_now where in_batch(_synced_at));
insert into billing.payments from payments_now where in_batch(_synced_at) order by id;

-- These three are replaced whole each day.

create or replace table billing.payers as
select *, synced_at(load_day()) as _synced_at
from (values
    (1, 'MCR', 'medicare'), (2, 'MCD', 'medicaid'), (3, 'PPO-N', 'commercial'), (4, 'PPO-S', 'commercial'),
    (5, 'HMO-E', 'commercial'), (6, 'HMO-W', 'commercial'), (7, 'MCR-ADV', 'medicare'), (8, 'WCOMP', 'workers_comp')
) as listed (id, code, payer_class);

create or replace table urgent_care.bills as
select
    claim as bill_no,
    pick('site', claim, [6, 7]) as site_id,
    payer as payer_id,
    case when decided_on > load_day() then 'OPEN' when is_denied then 'REJECTED' else 'SETTLED' end as state,
    (cents / 100)::decimal(12, 2) as total,
    day as date_of_service,
    synced_at(load_day()) as _synced_at
from charges
where visit is null
order by claim;

create or replace table finance.ledger as
select day as posted_on, account, (sum(cents) / 100)::decimal(14, 2) as amount, synced_at(load_day()) as _synced_at
from (select day, 'charges' as account, cents from charges union all select day, 'cash', cents from receipts)
group by day, account
order by day, account;

commit;
