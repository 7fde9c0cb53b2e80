# Each case is one model over these sources:
#   a (id, x, y)   b (id, x, z)   c (k, s, l)   u and v (columns unknown)
# `gives` lists every output in order. "= a.x" is an exact copy, "a.x a.y" is computed, and a "?" marks a gap.
# `asks` does the same for columns that are traced by name, though the outputs cannot all be listed.
# `filters` and `joins` are checked where given. The dialect is DuckDB unless stated, and a DuckDB case
# that reads only a, b and c is also run, to check its column names and to put it to the oracle.

renames, casts and parentheses are copies:
  sql: select id as key, (cast(x as text)) as t, x + y as total, 1 as one from main.a
  gives: {key: = a.id, t: = a.x, total: a.x a.y, one: ""}
case conditions count:
  sql: select case when x > 1 then y end as c from main.a
  gives: {c: a.x a.y}
group by keys are copies:
  sql: select x, sum(y) as total, count(*) as n from main.a where id > 0 group by 1 having max(y) > 0
  gives: {x: = a.x, total: a.y, n: ""}
  filters: a.id a.x a.y
group by all:
  sql: select x % 2 as odd, sum(y) as total from main.a group by all
  gives: {odd: a.x, total: a.y}
  filters: a.x
rollup of an alias:
  sql: select x + 1 as g, count(*) as n from main.a group by rollup (g, y)
  gives: {g: a.x, n: ""}
  filters: a.x a.y
order matters only with a limit:
  sql: select id from (select * from main.a order by x, id limit 3) order by y
  gives: {id: = a.id}
  filters: a.x a.id
distinct:
  sql: select x from (select distinct x, y from main.a)
  gives: {x: = a.x}
  filters: a.x a.y
distinct on:
  sql: select distinct on (x) id from main.a order by x, y, id
  gives: {id: = a.id}
  filters: a.x a.y a.id
an unread CTE filters nothing:
  sql: with unread as (select * from main.a join main.b using (id) where y > 1) select id from main.a
  gives: {id: = a.id}
  filters: ""
  joins: []
a CTE hides a table of its name:
  sql: with a as (select z as x from main.b), b as (select y from main.a) select x from a
  gives: {x: = b.z}
a bare table name:
  sql: with a as (select x from a) select x from a
  gives: {x: = a.x}
column lists rename by position:
  sql: with t(p, q) as (select * from main.a) select * from t as r(m)
  gives: {m: = a.id, q: = a.x, y: = a.y}
positional union:
  sql: select x, y from main.a union all select z, x from main.b union all select id, 0 from main.b
  gives: {x: = a.x b.z b.id, y: a.y b.x}
  filters: ""
union by name:
  sql: select x, y from main.a union all by name select z, id as x from main.b
  gives: {x: = a.x b.id, y: = a.y, z: = b.z}
except takes no values from its right:
  sql: select x from main.a except select z from main.b
  gives: {x: = a.x}
  filters: a.x b.z
ordered union:
  sql: select x from ((select x, y from main.a) union all (select x, z from main.b) order by y, x limit 2)
  gives: {x: = a.x b.x}
  filters: a.x a.y b.x b.z
star exclude, replace and rename:
  sql: select * exclude (id) replace (x + id as x) rename (y as w) from main.a
  gives: {x: a.x a.id, w: = a.y}
exclude from one side of a join:
  sql: select * exclude (b.id, a.x) from main.a join main.b on a.id = b.id
  gives: {id: = a.id, y: = a.y, x: = b.x, z: = b.z}
star like:
  sql: select * like 'i%' from main.a
  gives: {id: = a.id}
repeated names:
  sql: select *, x + y as x from main.a
  gives: {id: = a.id, x: = a.x, y: = a.y, x_1: a.x a.y}
lateral aliases yield to columns:
  sql: select id + 1 as n, n * y as m, y as x, x as which from main.a where m > 2
  gives: {n: a.id, m: a.id a.y, x: = a.y, which: = a.x}
  filters: a.id a.y
scalar subquery:
  sql: select (select max(z) from main.b where b.id = a.id) as top from main.a
  gives: {top: b.z}
  filters: a.id b.id
  joins: [left semi a.id=b.id]
exists as a value:
  sql: select exists (select * from main.b where z = y) as found from main.a
  gives: {found: a.y b.z}
in and not in:
  sql: select y from main.a where id in (select id from main.b) and x not in (select z from main.b)
  gives: {y: = a.y}
  filters: a.id a.x b.id b.z
  joins: [inner semi a.id=b.id, left semi a.x=b.z]
semi join:
  sql: select * from main.a semi join main.b on a.y = b.z
  gives: {id: = a.id, x: = a.x, y: = a.y}
  joins: [inner semi a.y=b.z]
joins resolve through CTEs:
  sql: >
    with l as (select id as ref, y from main.a), r as (select id as key, sum(z) as total from main.b group by 1)
    select y, total from l left join r on (key = l.ref and total > 0)
  gives: {y: = a.y, total: b.z}
  filters: a.id b.id b.z
  joins: [left a.id=b.id]
comma join:
  sql: select y, k from main.a, main.b, main.c where b.id = a.id and a.x = a.y
  gives: {y: = a.y, k: = c.k}
  joins: [inner a.id=b.id, cross]
self join:
  sql: select p.x from main.a as p join main.a as q on q.id = p.y
  gives: {x: = a.x}
  joins: [inner a.y=a.id]
an or is no key:
  sql: select y from main.a join main.b on a.id = b.id or a.x = b.x
  gives: {y: = a.y}
  joins: [inner]
using keeps the left place:
  sql: select * from main.a right join main.b using (x)
  gives: {id: = a.id, x: = b.x, y: = a.y, id_1: = b.id, z: = b.z}
  joins: [right a.x=b.x]
using comes first in the standard:
  dialect: postgres
  sql: select * from main.a full join main.b using (x, id)
  gives: {x: = a.x b.x, id: = a.id b.id, y: = a.y, z: = b.z}
  joins: [full a.x=b.x a.id=b.id]
natural join:
  sql: select * from main.a natural join main.b
  gives: {id: = a.id, x: = a.x, y: = a.y, z: = b.z}
  filters: a.id a.x b.id b.x
joins in parentheses:
  sql: select k, b.z from main.c left join (main.a join main.b using (id)) on k = a.y
  gives: {k: = c.k, z: = b.z}
  joins: [inner a.id=b.id, left c.k=a.y]
lateral subquery:
  sql: select t.w from main.a, lateral (select z + y as w from main.b where b.id = a.id) t
  gives: {w: a.y b.z}
  filters: a.id b.id
named windows:
  sql: select sum(y) over (w order by id) as running from main.a window w as (partition by x)
  gives: {running: a.y a.id a.x}
qualify:
  sql: select id from main.a qualify row_number() over (partition by x order by y, id) = 1
  gives: {id: = a.id}
  filters: a.x a.y a.id
recursive CTE:
  sql: >
    with recursive r(n, p, q) as (select 1, x, y from main.a union all select n + 1, q, p from r where n < 3)
    select * from r
  gives: {n: "", p: = a.x a.y, q: = a.x a.y}
recursion without the keyword:
  dialect: snowflake
  sql: >
    with r as (select id, x from main.a union all select b.id, r.x + z from r join main.b on b.x = r.id)
    select x from r
  gives: {X: a.X b.Z}
struct fields:
  sql: "select s.p as p, c.s.q as q, s['p'] as r from main.c"
  gives: {p: c.s, q: c.s, r: c.s}
a struct built here keeps its fields apart:
  sql: "with t as (select {'p': x, 'q': y} as s from main.a) select s.q as one, unnest(s) from t"
  gives: {one: = a.y, p: = a.x, q: = a.y}
json path:
  sql: select to_json(s) ->> '$.p' as p from main.c
  gives: {p: c.s}
lambdas and comprehensions bind their own names:
  sql: "select list_transform(l, lambda k: k + 1) as m, [k * 2 for k in l if k > 0] as n from main.c"
  gives: {m: c.l, n: c.l}
chained calls:
  sql: select x.abs() as p, a.y.abs().abs() as q from main.a
  gives: {p: a.x, q: a.y}
a whole row:
  sql: select to_json(t) as doc, hash(*columns(*)) as h, count(*) over () as n from main.a as t
  gives: {doc: a.id a.x a.y, h: a.id a.x a.y, n: ""}
unnest in from:
  sql: select k, item from main.c, unnest(l) as t(item)
  gives: {k: = c.k, item: c.l}
  filters: c.l
  joins: []
unnest in the select list:
  sql: select k, unnest(l) as item from main.c
  gives: {k: = c.k, item: c.l}
  filters: c.l
values and series have no upstream:
  sql: select n, w from range(2) as r(n), (values (1), (2)) as t(w)
  gives: {n: "", w: ""}
columns by pattern:
  sql: select columns('^(x|y)$') + id as "more_\1" from main.a
  gives: {more_x: a.x a.id, more_y: a.y a.id}
columns by star and list:
  sql: select max(columns(* exclude (id, y))), min(columns(['y'])) from main.a
  gives: {x: a.x, y: a.y}
columns by lambda:
  sql: "select columns(lambda n: n like 'x%') from main.a"
  asks: {x: "?"}
static pivot:
  sql: select * from main.a pivot (sum(y) as s, max(id) as m for x in (1 as one, 2 as two))
  gives: {one_s: a.x a.y, one_m: a.x a.id, two_s: a.x a.y, two_m: a.x a.id}
pivot statement:
  sql: pivot main.a on x in (1, 2) using sum(y)
  gives: {id: = a.id, "1": a.x a.y, "2": a.x a.y}
dynamic pivot:
  sql: with t as (select * from main.a) pivot t on x using sum(y) group by id
  asks: {id: = a.id, "1": a.x a.y}
dynamic pivot of several aggregates:
  sql: pivot main.a on x using sum(y) as s, max(id) as m
  asks: {1_s: "? a.x a.y a.id"}
snowflake pivot:
  dialect: snowflake
  sql: select * from main.a pivot (sum(y) for x in ('p', 'q')) as t (key, p, q)
  gives: {KEY: = a.ID, P: a.X a.Y, Q: a.X a.Y}
unpivot:
  sql: select * from main.a unpivot (amount for kind in (x, y))
  gives: {id: = a.id, kind: "", amount: = a.x a.y}
unpivot statement:
  sql: unpivot main.a on columns(* exclude (id)) into name kind value amount
  gives: {id: = a.id, kind: "", amount: = a.x a.y}
bigquery unpivot puts the value first:
  dialect: bigquery
  sql: select * from main.a unpivot (amount for kind in (x, y))
  gives: {id: = a.id, amount: = a.x a.y, kind: ""}
flatten:
  dialect: snowflake
  sql: select k, f.value:name::text as name, index, s:p.q as q from main.c, lateral flatten(input => c.l) f
  gives: {K: = c.K, NAME: c.L, INDEX: c.L, Q: c.S}
bigquery unnest:
  dialect: bigquery
  sql: select K, e.price, qty, pos from `db.main.c` as t, unnest(t.l) as e with offset pos
  gives: {k: = c.k, price: c.l, qty: c.l, pos: c.l}
bigquery array subquery:
  dialect: bigquery
  sql: select array(select as struct e.p, k from unnest(l) as e) as items, s.* except (p) from main.c
  asks: {items: c.l c.k, q: c.s}
lateral view:
  dialect: spark
  sql: select k, item from main.c lateral view explode(l) t as item
  gives: {k: = c.k, item: c.l}
postgres set-returning functions:
  dialect: postgres
  sql: select e.key, (s).p, g from main.c, jsonb_each(c.l) e, generate_series(1, k) g
  gives: {key: c.l, p: c.s, g: c.k}
match_recognize:
  dialect: snowflake
  sql: select * from main.a match_recognize (order by id measures sum(x) as t pattern (p+) define p as y > 0)
  asks: {T: "?"}
a name chosen at run time:
  dialect: snowflake
  sql: select identifier($name) as picked from main.a
  gives: {PICKED: "?"}
a table outside the project:
  sql: select a.x, o.w from main.a join elsewhere.other as o on o.id = a.id
  gives: {x: = a.x, w: "?"}
a file outside the project:
  sql: select w from read_csv('w.csv')
  gives: {w: "?"}
a star over an unknown table:
  sql: select * exclude (p) rename (q as r), p + 1 as n from main.u
  asks: {anything: = u.anything, r: = u.q, n: u.p}
the only table that could have it:
  sql: select y, w from main.a join main.u using (id)
  gives: {y: = a.y, w: = u.w}
  joins: [inner a.id=u.id]
two tables could have it:
  sql: select u.p, w from main.u join main.v on u.id = v.id
  gives: {p: = u.p, w: "?"}
a positional union of unknown tables:
  sql: select p from (select * from main.u union all select * from main.v)
  gives: {p: "? u.p"}
a union of one unknown table with itself:
  sql: select p from (select *, 1 as n from main.u union all select *, 2 from main.u)
  gives: {p: = u.p}
a by-name union with an unknown table:
  sql: select x, w from (select * from main.a union all by name select * from main.u)
  gives: {x: "? a.x", w: = u.w}
an alias or an unlisted column:
  sql: select p + 1 as n, n * 2 as m, trim(q) as q, q || '!' as loud from main.u
  gives: {n: u.p, m: "? u.p", q: u.q, loud: u.q}
postgres has no lateral aliases:
  dialect: postgres
  sql: select p + 1 as n, n * 2 as m from main.u
  gives: {n: u.p, m: u.n}
an unlisted column keeps its name:
  sql: select p from (select *, p + q as p from main.u)
  gives: {p: = u.p}
a hash of an unknown row:
  dialect: snowflake
  sql: select hash(*) as h from main.u
  gives: {H: "?"}
a name in a subquery over an unknown table:
  sql: select (select max(p + y) from main.u) as top, x in (select x from main.u) as found from main.a
  gives: {top: "? u.p u.y", found: a.x u.x}
