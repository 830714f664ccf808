-- A stand-in for ClickBench's table, with about its shares of distinct and empty values at ten million rows.
with r as (select i, skew(i // 6, 1, 7000) as counter, skew(i // 3, 2, 9000000) as visitor, skew(i, 3, 8000000) as page,
                  pick(i // 6, 4, 30) as day from range(getvariable('row_count')) t(i))
select (hash(i, 5) >> 1)::bigint "WatchID",
    case when page % 7 = 0 then '' else word(page // 2, 6) || ' ' || word(page // 2, 7) || ' ' || word(page // 2, 8) || ' - '
        || case when page % 2003 = 5 then 'Google ' else '' end || word(page // 2, 9) || ' ' || page // 2 end "Title",
    (1372636800 + day * 86400 + pick(i, 10, 86400))::bigint "EventTime", date '2013-07-01' + day::int "EventDate",
    (case when counter between 50 and 62 then 62 else counter end)::int "CounterID",
    (pick(visitor // 2, 11, 4000000000) - 2000000000)::int "ClientIP", skew(visitor, 12, 9000)::int "RegionID",
    (hash(visitor, 13) >> 1)::bigint "UserID", link(page) "URL",
    case when u(i, 14) < 0.19 then '' else link(skew(i, 15, 9000000) + 11) end "Referer",
    (u(i, 16) < 0.07)::smallint "IsRefresh", [1024, 1280, 1366, 1638, 1920, 1996][1 + pick(visitor, 17, 6)]::smallint "ResolutionWidth",
    case when u(visitor, 18) < 0.94 then 0 else skew(visitor, 19, 40) end::smallint "MobilePhone",
    case when u(visitor, 18) < 0.94 then '' else 'model ' || skew(visitor, 20, 160) end "MobilePhoneModel",
    (pick(i, 21, 11) - 1)::smallint "TraficSourceID", case when u(i, 22) < 0.87 then 0 else skew(i, 23, 90) end::smallint "SearchEngineID",
    case when u(i, 22) < 0.87 then '' else word(skew(i, 24, 4000000), 25) || ' ' || word(skew(i, 24, 4000000), 26) || ' '
        || word(skew(i, 24, 4000000), 27) || ' ' || skew(i, 24, 4000000) end "SearchPhrase",
    case when u(i, 28) < 0.9937 then 0 else skew(i, 29, 18) end::smallint "AdvEngineID",
    (300 + skew(visitor, 30, 1600))::smallint "WindowClientWidth", (200 + skew(visitor, 31, 900))::smallint "WindowClientHeight",
    (u(i, 32) < 0.07)::smallint "IsLink", (u(i, 33) < 0.01)::smallint "IsDownload", (u(i, 34) < 0.1)::smallint "DontCountHits",
    case when i % 9 = 0 then 3594120000172545465 else (hash(skew(i, 15, 9000000)) >> 1)::bigint end "RefererHash",
    case when i % 7 = 0 then 2868770270353813622 else (hash(page) >> 1)::bigint end "URLHash"
from r order by "CounterID", "EventDate", "UserID", "EventTime"
