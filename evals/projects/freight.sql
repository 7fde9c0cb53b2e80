-- Loads one day's batch into the freight example's raw tables. Reads the variables `day` and `first_day`.
--
-- The firm's work is derived afresh in temporary tables, so no planted fault can leak into the ledger.

-- A number in [0, 1) that depends on its arguments alone.
create or replace temp macro draw(what, key) as (md5_number_lower(what || ':' || key) % 1000000) / 1000000;
create or replace temp macro pick(what, key, choices) as choices[1 + floor(draw(what, key) * len(choices))::int];
create or replace temp macro run_day() as getvariable('day')::date;
create or replace temp macro opening_day() as getvariable('first_day')::date - 40;
-- The first batch holds the whole backlog.
create or replace temp macro in_batch(day) as day = run_day() or run_day() = getvariable('first_day');
-- The last time that a row was edited, if that happens once in `period` days.
create or replace temp macro last_edit(key, created, period) as
    greatest(created, run_day() - ((run_day() - opening_day() + key) % period)::int);

create or replace temp table calendar as
select opening_day() + n::int as day, n from range(run_day() - opening_day() + 1) as days (n);

create or replace temp table all_customers as
select
    id,
    'Account ' || id as company_name,
    pick('sector', id, ['food', 'building', 'retail', 'chemicals']) as sector,
    pick('terms', id, [14, 30, 30, 60]) as payment_terms_days,
    null::varchar as parent_account,
    last_edit(id, opening_day() + greatest(0, (id - 301) // 3)::int, 45) as changed_on
from range(1, 304 + 3 * (run_day() - opening_day())) as customers (id);

-- A subcontractor is hired each day, and its record follows a day after its first legs.
create or replace temp table all_carriers as
select
    id,
    'Haulier ' || id as carrier_name,
    last_edit(id, opening_day() + greatest(0, id - 60)::int, 20) as changed_on,
    pick('tier', id || '/' || changed_on, ['preferred', 'approved', 'approved', 'spot']) as tier
from range(1, 61 + (run_day() - opening_day())) as carriers (id);

create or replace temp table all_rates as
select * from (values ('van', 0.62, 0.11), ('rigid', 0.95, 0.22), ('artic', 1.28, 0.33), ('drawbar', 1.41, 0.36))
    as rates (vehicle_class, rate_per_km, litres_per_km);

create or replace temp table all_prices as
select day, country, (1.45 + 0.3 * draw('diesel', country || day))::decimal(10, 3) as price
from calendar, unnest(['NL', 'BE', 'DE', 'FR']) as countries (country);

create or replace temp table all_shipments as
select
    100000 + 100 * n + nth as id, n, nth, day,
    if(nth < 3, 301 + 3 * n + nth, 1 + floor(draw('customer', id) * (300 + 3 * n))::int) as customer_id,
    pick('depot', id, ['RTM', 'RTM', 'VEN', 'ANR', 'DUS', 'HAM', 'LIL']) as depot_code,
    pick('service', id, ['standard', 'standard', 'standard', 'express', 'chilled']) as service,
    200 + floor(draw('weight', id) * 21000)::int as weight_kg,
    (900 + 1400 * draw('quote', id))::decimal(12, 2) as quote,
    nth >= 3 and draw('void', id) < 0.035 and day < run_day() as is_void,
    least(run_day(), day + if(is_void, 1, 2)) as moved_on,
    if(is_void, moved_on, last_edit(id, moved_on, 150)) as changed_on
from (
    select *, unnest(range((if(isodow(day) > 5, 40, 72) + 12 * draw('volume', day))::int)) as nth from calendar
);

create or replace temp table all_legs as
select
    id * 10 + leg_number as leg_id, id as shipment_id, leg_number, day,
    if(nth < 3 and leg_number = 1, 61 + n, 1 + floor(draw('carrier', leg_id) * 60)::int) as carrier_id,
    -- Drawbars were taken off the road after the first weeks.
    pick('class', leg_id, ['van', 'rigid', 'artic', if(n < 20, 'drawbar', 'artic')]) as vehicle_class,
    pick('country', leg_id, ['NL', 'NL', 'BE', 'DE', 'DE', 'FR']) as country,
    30 + floor(draw('distance', leg_id) * 420)::int as distance_km,
    least(run_day(), day + 1) as changed_on
from (select *, unnest(range(1, pick('legs', id, [2, 2, 3, 3, 4]))) as leg_number from all_shipments);

-- The French depot still bills from a system of its own, in cents.
create or replace temp table all_invoices as
select
    id as shipment_id, depot_code = 'LIL' as is_french, day + 2 as issued_on, quote as amount,
    if(is_french, 700000, 10000) + row_number() over (partition by is_french order by id) as invoice_id,
    issued_on + 7 + floor(draw('paid', id) * 20)::int as settled_on,
    settled_on <= run_day() as is_paid,
    if(is_paid, settled_on, issued_on) as changed_on
from all_shipments
where not is_void and day + 2 <= run_day();

create or replace temp table customers_batch as
select * exclude (changed_on), changed_on + interval 16 hour as _synced_at
from all_customers where in_batch(changed_on);

create or replace temp table carriers_batch as
select id, carrier_name, tier, changed_on + interval 9 hour as updated_at, changed_on + interval 16 hour as _synced_at
from all_carriers where in_batch(changed_on);

create or replace temp table shipments_batch as
select
    id, customer_id, depot_code, service,
    ['booked', 'in_transit', 'delivered'][1 + moved_on - day] as status,
    weight_kg, quote as quoted_amount, day as booked_on,
    if(status = 'delivered', moved_on, null) as delivered_on,
    'PO-' || floor(draw('order', id || '/' || changed_on) * 90000)::int as customer_reference,
    null::varchar as customs_reference,
    is_void as _deleted,
    changed_on + interval 16 hour as _synced_at
from all_shipments where in_batch(changed_on);

create or replace temp table legs_batch as
select
    leg_id as id, shipment_id, leg_number, carrier_id, vehicle_class, country as country_code, distance_km,
    day as planned_on, changed_on > day as is_driven, null::varchar as ferry_booking,
    changed_on + interval 16 hour as _synced_at
from all_legs where in_batch(changed_on);

create or replace temp table invoices_batch as
select
    invoice_id as id, shipment_id, issued_on, amount, 'EUR' as currency, if(is_paid, 'paid', 'open') as status,
    changed_on + interval 17 hour as _synced_at
from all_invoices where not is_french and in_batch(changed_on);

create or replace temp table bills_batch as
select
    invoice_id as bill_no, shipment_id as shipment_ref, issued_on as bill_date, (amount * 100)::bigint as total_cents,
    if(is_paid, 'P', 'O') as state, changed_on + interval 15 hour as _synced_at
from all_invoices where is_french and in_batch(changed_on);

create schema if not exists tms;
create schema if not exists billing;
create schema if not exists billing_fr;
create schema if not exists market;
create schema if not exists finance;

create table if not exists tms.customers as from customers_batch limit 0;
delete from tms.customers where id in (select id from customers_batch);
insert into tms.customers from customers_batch order by id;

create table if not exists tms.carriers as from carriers_batch limit 0;
delete from tms.carriers where id in (select id from carriers_batch);
insert into tms.carriers from carriers_batch order by id;

create table if not exists tms.shipments as from shipments_batch limit 0;
delete from tms.shipments where id in (select id from shipments_batch);
insert into tms.shipments from shipments_batch order by id;

create table if not exists tms.legs as from legs_batch limit 0;
delete from tms.legs where id in (select id from legs_batch);
insert into tms.legs from legs_batch order by id;

create table if not exists billing.invoices as from invoices_batch limit 0;
delete from billing.invoices where id in (select id from invoices_batch);
insert into billing.invoices from invoices_batch order by id;

create table if not exists billing_fr.bills as from bills_batch limit 0;
delete from billing_fr.bills where bill_no in (select bill_no from bills_batch);
insert into billing_fr.bills from bills_batch order by bill_no;

create table if not exists tms.rate_cards as
select *, opening_day() + interval 16 hour as _synced_at from all_rates;

create or replace table market.fuel_prices as
select day as price_date, country as country_code, price as price_per_litre, run_day() + interval 5 hour as _synced_at
from all_prices order by all;

create or replace table finance.ledger as
select *, run_day() + interval 17 hour as _synced_at
from (
    select issued_on as posted_on, 'revenue' as account, sum(amount) as amount from all_invoices group by all
    union all
    select day, 'haulage', sum(round(distance_km * (rate_per_km + litres_per_km * price), 2))
    from all_legs join all_rates using (vehicle_class) join all_prices using (day, country)
    group by all
)
order by all;
