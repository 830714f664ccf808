-- The table of db-benchmark's grouping task, with 100 groups.
select printf('id%03d', 1 + pick(i, 1, 100)) id1, printf('id%03d', 1 + pick(i, 2, 100)) id2,
    printf('id%010d', 1 + pick(i, 3, 100000)) id3, (1 + pick(i, 4, 100))::int id4, (1 + pick(i, 5, 100))::int id5,
    (1 + pick(i, 6, 100000))::int id6, (1 + pick(i, 7, 5))::int v1, (1 + pick(i, 8, 15))::int v2, round(u(i, 9) * 100, 6) v3
from range(getvariable('row_count')) t(i)
