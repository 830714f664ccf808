-- For DuckDB: values that look random, and are the same in every run.
create macro u(i, salt) as (hash(i, salt) >> 11) / 9007199254740992.0;
create macro pick(i, salt, n) as (hash(i, salt) % n)::bigint;
create macro skew(i, salt, n) as floor(pow(n, pow(u(i, salt), 0.55)))::bigint;
create macro word(i, salt) as ['news', 'video', 'music', 'shop', 'auto', 'home', 'search', 'catalog', 'photo', 'forum', 'sport', 'travel', 'job', 'game', 'weather', 'movie', 'book', 'price', 'review', 'login', 'cart', 'item', 'offer', 'rent', 'flat', 'moscow', 'berlin', 'paris', 'новости', 'купить', 'погода', 'фильм'][1 + pick(i, salt, 32)];
create macro link(k) as 'http://' || case when k % 3 = 0 then 'www.' else '' end || word(k % 5000, 1) || (k % 5000)
    || case when k % 6007 = 77 then '.google.com/' else '.example/' end || word(k, 2) || '/' || word(k, 3)
    || '?id=' || k || '&ref=' || left(md5(k::text), (4 + k % 28)::int);
