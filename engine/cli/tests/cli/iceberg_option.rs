//! `--iceberg`, and where its secrets come from and do not go.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use crate::harness::{Home, Run, http_get};

/// The URL of a catalog that lists one table, and the head of each request to it.
fn start_catalog() -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            _ = sender.send(head.join("\n"));
            let body = r#"{"defaults": {}, "overrides": {},
                "namespaces": [["sales"]], "identifiers": [{"name": "orders"}]}"#;
            let length = body.len();
            _ = write!(
                socket,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        }
    });
    (url, requests)
}

#[test]
fn a_catalogs_options_come_from_the_file_and_from_variables() {
    let (home, (url, requests)) = (Home::new(), start_catalog());
    let table = format!("[iceberg.lake]\nurl = '{url}'\nwarehouse = 'sales'\ntoken = 'filed'");
    home.write("my.toml", table);
    let mut command = home.sql(&["--config", "my.toml"], "DETACH lake");
    assert_eq!(command.run().output(), "");
    let request = requests.try_recv().unwrap();
    assert!(request.contains("?warehouse=sales") && request.contains("Bearer filed"));

    command.args(["--iceberg", &format!("lake={url}/other")]);
    command.env("NEARSIDE_ICEBERG__LAKE__TOKEN", "exported");
    assert_eq!(command.run().output(), "");
    let request = requests.try_recv().unwrap();
    assert!(request.contains("/other/v1/config?warehouse=sales"));
    assert!(request.contains("Bearer exported"));

    command.env("NEARSIDE_ICEBERG__LAKE__TOKN", "x");
    command
        .run()
        .fails_with(&["cannot attach lake", "no option TOKN"]);
}

#[test]
fn a_server_refuses_attach_and_keeps_no_secret_of_it() {
    let (home, (url, requests)) = (Home::new(), start_catalog());
    let mut server = home.command(&["serve", "--listen", "127.0.0.1:0"]).start();
    let address = server.address();
    let attach = format!("ATTACH '{url}' AS lake (TYPE iceberg, TOKEN 'sesame')");
    let refused = home.sql(&["--connect", &address], &attach).run();
    refused.fails_with(&["cannot attach", "--iceberg"]);
    assert!(requests.try_recv().is_err());

    let page = http_get(&address, "/");
    let log = server.stop(libc::SIGTERM).stderr;
    for text in [page, log] {
        assert!(
            text.contains("ATTACH ...") && !text.contains("sesame"),
            "{text}"
        );
    }
}

#[test]
fn the_shell_lists_a_catalogs_tables_also_through_a_server() {
    let (home, (url, _)) = (Home::new(), start_catalog());
    let lake = format!("lake={url}");
    let serve = ["serve", "--listen", "127.0.0.1:0", "--iceberg", &lake];
    let mut server = home.command(&serve).start();
    let address = server.address();
    for options in [["--iceberg", lake.as_str()], ["--connect", &address]] {
        let listed = home.sql(&options, "\\d").run().output();
        assert!(listed.contains("\nlake.sales,orders\n"), "{listed}");
    }
}
