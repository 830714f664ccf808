//! A client of a server or a node learns nothing of what lies outside its locations.

use std::os::unix::fs::symlink;

use crate::harness::{Home, Run, Running, http_get};

struct Server<'a> {
    home: &'a Home,
    address: String,
    _process: Running,
}

impl<'a> Server<'a> {
    /// Its one user may write.
    fn start(home: &'a Home, options: &[&str]) -> Self {
        let mut hashing = home.command(&["hash-password"]).start();
        hashing.send("sesame\n");
        let hash = hashing.finish().output();
        let account = format!("[writer]\npassword = \"{}\"\nwrite = true\n", hash.trim());
        home.write("users.toml", account);
        Self::start_open(home, &[&["--users", "users.toml"], options].concat())
    }

    fn start_open(home: &'a Home, options: &[&str]) -> Self {
        let mut command = home.command(&["serve", "--listen", "127.0.0.1:0"]);
        let mut process = command.args(options).start();
        Self {
            home,
            address: process.address(),
            _process: process,
        }
    }

    /// The rows, or the error.
    fn ask(&self, sql: &str) -> String {
        let url = format!("grpc://writer@{}", self.address);
        let mut client = self.home.sql(&["--connect", &url], sql);
        let outcome = client.env("NEARSIDE_PASSWORD", "sesame").run();
        outcome.stdout + &outcome.stderr
    }
}

/// With `data/t.parquet`, and `private/pay.parquet` beside it.
fn home_with_a_secret() -> Home {
    let home = Home::new();
    let copy = "COPY (SELECT 1 AS id) TO 'data/t.parquet'; \
        COPY (SELECT 123456 AS salary) TO 'private/pay.parquet'";
    home.sql(&["--no-cache"], copy).run().output();
    home
}

fn in_shell(home: &Home, sql: &str) -> String {
    home.sql(&[], sql).run().output()
}

#[test]
fn a_shells_result_is_not_read_listed_replaced_or_removed() {
    let home = home_with_a_secret();
    in_shell(
        &home,
        "CACHE TABLE bonus AS SELECT * FROM 'private/pay.parquet'",
    );
    let server = Server::start(&home, &["--data", "data"]);
    for sql in [
        "SELECT * FROM {}",
        "DESCRIBE {}",
        "UNCACHE TABLE {}",
        "DROP TABLE {}",
    ] {
        let answer = |name| server.ask(&sql.replace("{}", name)).replace(name, "{}");
        assert_eq!(answer("bonus"), answer("other"));
    }
    for list in [
        "information_schema.tables",
        "information_schema.columns",
        "system.cache",
    ] {
        let listed = server.ask(&format!("SELECT * FROM {list}"));
        assert!(
            listed.contains("table_name") && !listed.contains("bonus"),
            "{listed}"
        );
    }
    server.ask("CACHE TABLE bonus AS SELECT * FROM t");
    assert_eq!(server.ask("SELECT * FROM bonus"), "id\n1\n");
    assert_eq!(in_shell(&home, "SELECT * FROM bonus"), "salary\n123456\n");
}

#[test]
fn a_servers_result_is_for_servers_with_the_same_locations() {
    let home = home_with_a_secret();
    let wide = ["--data", "data", "--allow", "private"];
    Server::start(&home, &wide).ask("CACHE TABLE bonus AS SELECT * FROM 'private/pay.parquet'");
    let narrow = Server::start(&home, &["--data", "data"]);
    assert!(narrow.ask("SELECT * FROM bonus").contains("not found"));
    let again = Server::start(&home, &wide);
    assert_eq!(again.ask("SELECT * FROM bonus"), "salary\n123456\n");
    let listed = "SELECT DISTINCT table_name FROM system.cache WHERE pinned_bytes > 0";
    assert_eq!(again.ask(listed), "table_name\nbonus\n");

    // The operator can free it by the name that the pool has for it.
    let stored = in_shell(&home, listed);
    let stored = stored.lines().last().unwrap();
    assert!(
        narrow
            .ask(&format!("SELECT * FROM \"{stored}\""))
            .starts_with("error")
    );
    in_shell(&home, &format!("UNCACHE TABLE \"{stored}\""));
    assert!(again.ask("SELECT * FROM bonus").contains("not found"));
}

/// The operator has cached the secret by its own name, through links, and as part of a folder.
fn home_with_a_cached_secret() -> Home {
    let home = home_with_a_secret();
    std::fs::create_dir(home.path("data/mixed")).unwrap();
    for link in ["data/linked.parquet", "data/mixed/part.parquet"] {
        symlink(home.path("private/pay.parquet"), home.path(link)).unwrap();
    }
    for table in CACHED_SECRETS.iter().chain(&["data/t.parquet"]) {
        in_shell(&home, &format!("CACHE TABLE \"{table}\""));
    }
    home
}

const CACHED_SECRETS: [&str; 4] = [
    "private/pay.parquet",
    "data/linked.parquet",
    "data/mixed",
    "data/l*.parquet",
];

#[test]
fn the_cache_table_and_the_status_page_show_only_what_is_within_reach() {
    let home = home_with_a_cached_secret();
    let server = Server::start_open(&home, &["--data", "data"]);
    let listed = server.ask("SELECT DISTINCT table_name FROM system.cache");
    assert_eq!(listed, "table_name\nt\n");
    let page = http_get(&server.address, "/");
    assert!(page.contains("data/t.parquet"), "{page}");
    for name in ["private", "linked", "mixed"] {
        assert!(!page.contains(name), "{page}");
    }
}

#[test]
fn cached_chunks_and_footers_open_no_way_to_their_file() {
    let home = home_with_a_cached_secret();
    let server = Server::start(&home, &["--data", "data"]);
    for table in CACHED_SECRETS {
        for sql in [
            "SELECT * FROM",
            "SELECT count(*) FROM",
            "DESCRIBE",
            "CACHE TABLE",
        ] {
            let answer = server.ask(&format!("{sql} \"{table}\""));
            assert!(
                answer.starts_with("error") && !answer.contains("salary"),
                "{answer}"
            );
        }
    }
}

#[test]
fn no_answer_tells_what_exists_outside() {
    let home = home_with_a_secret();
    std::fs::create_dir(home.path("data/inner")).unwrap();
    symlink(home.path("private"), home.path("data/out")).unwrap();
    let server = Server::start(&home, &["--data", "data"]);
    symlink(home.path("private/x"), home.path("data/to-x")).unwrap();
    let locations = [
        "private/x",
        "private/x/../../data/t.parquet",
        "private/x/../nothing.parquet",
        "data/../private/x/../y.parquet",
        "data/out/x/../../data/t.parquet",
        "data/to-x",
        "data/to-x/../../data/t.parquet",
        "private/[x]/a.parquet",
    ];
    let statements = [
        "SELECT * FROM '{}'",
        "CREATE OR REPLACE EXTERNAL TABLE e STORED AS PARQUET LOCATION '{}'",
        "CREATE OR REPLACE EXTERNAL TABLE e (a INT) STORED AS CSV WITH ORDER (a) LOCATION '{}'",
    ];
    let answers = || {
        let each = |sql: &&str| locations.map(|location| sql.replace("{}", location));
        let copy = "COPY t TO 'private/x' STORED AS PARQUET".to_owned();
        let all = statements.iter().flat_map(each).chain([copy]);
        all.map(|sql| server.ask(&sql) + &sql).collect::<Vec<_>>()
    };
    let without = answers();
    home.write("private/[x]/a.parquet", "");
    home.write("private/x", "");
    let with_file = answers();
    std::fs::remove_file(home.path("private/x")).unwrap();
    home.write("private/x/a.parquet", "");
    assert_eq!(without, with_file);
    assert_eq!(without, answers());
    assert_eq!(
        server.ask("SELECT * FROM 'data/inner/../t.parquet'"),
        "id\n1\n"
    );
}

#[test]
fn a_nodes_link_does_not_tell_whether_its_target_exists() {
    let home = home_with_a_secret();
    symlink(home.path("private/x"), home.path("data/to-x.parquet")).unwrap();
    let node = ["storage", "--root", "data", "--listen", "127.0.0.1:0"];
    let mut node = home.command(&node).start();
    let sql = format!("SELECT * FROM 'ndp://{}/to-x.parquet'", node.address());
    let answer = || home.sql(&["--no-cache"], &sql).run().stderr;
    let without = answer();
    home.write("private/x", "");
    assert_eq!(without, answer());
    assert!(without.contains("is denied"), "{without}");
}

#[test]
fn the_operators_own_files_are_refused_under_the_data() {
    let home = Home::new();
    let files = [
        ".cache/nearside/cache/a",
        ".local/state/nearside/history",
        "spills/a",
    ];
    files.iter().for_each(|file| home.write(file, "secret\n"));
    let server = Server::start(&home, &["--data", ".", "--temp-dir", "spills"]);
    for file in files {
        let answer = server.ask(&format!(
            "CREATE OR REPLACE EXTERNAL TABLE e STORED AS CSV LOCATION '{file}'; DESCRIBE e"
        ));
        assert!(answer.contains("outside the locations"), "{file}: {answer}");
    }
}
