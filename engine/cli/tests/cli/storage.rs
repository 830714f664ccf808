use std::process::Command;

use crate::harness::{ANSWER, Home, QUERY, Run, Running, http_get};

struct Node {
    process: Running,
    address: String,
    url: String,
}

fn storage(home: &Home, address: &str) -> Command {
    home.command(&[
        "storage",
        "--no-cache",
        "--root",
        "data",
        "--listen",
        address,
    ])
}

impl Node {
    fn start(command: &mut Command) -> Self {
        let mut process = command.start();
        let address = process.address();
        Self {
            url: format!("ndp://{address}/"),
            address,
            process,
        }
    }

    fn query(&self, home: &Home, options: &[&str]) -> Command {
        let mut command = home.sql(&["--no-cache", "--data", &self.url], QUERY);
        command.args(options);
        command
    }
}

#[test]
fn a_node_answers_plain_and_pushed_and_stops_on_a_signal() {
    let home = Home::with_table();
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let node = Node::start(&mut storage(&home, "127.0.0.1:0"));
        assert_eq!(
            node.query(&home, &["--pushdown", "never"]).run().output(),
            ANSWER
        );
        assert_eq!(home.last_statistic("pushed_row_groups"), 0);
        assert_eq!(
            node.query(&home, &["--pushdown", "always"]).run().output(),
            ANSWER
        );
        assert!(home.last_statistic("pushed_row_groups") > 0);
        assert!(http_get(&node.address, "/healthz").ends_with("\r\n\r\nok\n"));
        assert!(
            http_get(&node.address, "/metrics")
                .contains("\nnearside_node_row_groups_answered_total 1\n")
        );
        assert_eq!(node.process.stop(signal).output(), "");
    }
}

#[test]
fn a_node_refuses_an_outside_address_and_a_missing_root() {
    let home = Home::with_table();
    storage(&home, "0.0.0.0:0")
        .run()
        .fails_with(&["0.0.0.0", "--insecure"]);
    storage(&home, "0.0.0.0:0")
        .env("NEARSIDE_TOKEN", "sesame")
        .run()
        .fails_with(&["TLS"]);
    storage(&home, "127.0.0.1:0")
        .args(["--root", "gone"])
        .run()
        .fails_with(&["gone"]);
    home.command(&["storage"]).run().fails_with(&["--root"]);
}

#[test]
fn a_node_with_a_token_and_tls_serves_only_those_who_have_both() {
    let home = Home::with_table();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    home.write("cert.pem", made.cert.pem());
    home.write("key.pem", made.signing_key.serialize_pem());
    home.write("token", "sesame\n");
    let secured = [
        "--token-file",
        "token",
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
    ];
    let node = Node::start(storage(&home, "127.0.0.1:0").args(secured));

    let mut client = node.query(&home, &["--tls-ca", "cert.pem"]);
    client.run().fails_with(&["NEARSIDE_TOKEN"]);
    client
        .env("NEARSIDE_TOKEN", "barley")
        .run()
        .fails_with(&["token is wrong"]);
    assert_eq!(
        client.env("NEARSIDE_TOKEN", "sesame").run().output(),
        ANSWER
    );
    node.query(&home, &["--token-file", "token"])
        .run()
        .fails_with(&["--tls-ca"]);
}

#[test]
fn a_node_that_is_killed_mid_query_costs_no_row_unless_it_was_the_only_source() {
    let home = Home::new();
    let copy = "COPY (SELECT value AS id FROM range(500000)) TO 'data/t.parquet' OPTIONS (max_row_group_size 5000)";
    home.sql(&["--no-cache", "--threads", "1"], copy)
        .run()
        .output();
    for is_only_source in [false, true] {
        let node = Node::start(&mut storage(&home, "127.0.0.1:0"));
        let beside = format!("data={}", node.address);
        let source: &[&str] = match is_only_source {
            true => &["--data", &node.url],
            false => &["--data", "data", "--ndp", &beside],
        };
        let mut command = home.sql(
            &["--no-cache", "--threads", "1", "--pushdown", "always"],
            "SELECT id FROM t",
        );
        // The unread pipe holds the query up after its first row groups.
        let mut query = command.args(source).start();
        let head = query.read_lines(2);
        node.process.stop(libc::SIGKILL);
        let outcome = query.finish();
        if is_only_source {
            assert_eq!(outcome.code, Some(1));
            assert!(
                outcome
                    .stderr
                    .contains("error: the storage node did not serve"),
                "{}",
                outcome.stderr
            );
            continue;
        }
        let ids: String = (0..500_000).map(|id| format!("{id}\n")).collect();
        assert!(head + &outcome.output_despite_warnings() == format!("id\n{ids}"));
        assert!((1..100).contains(&home.last_statistic("pushed_row_groups")));
    }
}

#[test]
fn a_nodes_metrics_need_its_token() {
    let home = Home::with_table();
    let node = Node::start(storage(&home, "127.0.0.1:0").env("NEARSIDE_TOKEN", "sesame"));
    assert!(http_get(&node.address, "/healthz").contains(" 200 "));
    assert!(http_get(&node.address, "/metrics").contains(" 401 "));
}
