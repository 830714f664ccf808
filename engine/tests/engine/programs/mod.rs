//! WebAssembly functions and tasks. They need the feature `programs`, which `--workspace` turns on.

#![cfg(feature = "programs")]

mod examples;
mod faults;
mod functions;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use nearside::{Nearside, ProgramLimits, Pushdown, StorageNode};

use crate::lake::{Lake, url_of, without_cache};
use crate::query::open;

const IMPORTS: &str = r#"
    (import "nearside/1" "take" (func $take (param i32)))
    (import "nearside/1" "emit" (func $emit (param i32 i32 i32)))
    (import "nearside/1" "fail" (func $fail (param i32 i32)))
    (import "nearside/1" "receive" (func $receive (result i32)))
    (import "nearside/1" "open" (func $open (param i32 i32) (result i32)))
    (import "nearside/1" "read" (func $read (param i32 i64 i32 i32) (result i32)))"#;

/// A node that allows programs, a session that pushes to it, and one that reads from it and runs them itself.
struct Bench {
    lake: Lake,
    node: StorageNode,
    pushing: Nearside,
    hosting: Nearside,
}

impl Bench {
    async fn new(lake: Lake, limits: ProgramLimits) -> Self {
        let settings = || without_cache().with_program_limits(limits);
        let root = lake.root();
        let node = settings()
            .allowing_programs()
            .storage_node(&root, "127.0.0.1:0");
        let node = node.await.unwrap();
        let session = |pushdown| open(settings().with_data(url_of(&node)).with_pushdown(pushdown));
        Self {
            pushing: session(Pushdown::Auto).await,
            hosting: session(Pushdown::Never).await,
            lake,
            node,
        }
    }

    fn sessions(&self) -> [&Nearside; 2] {
        [&self.pushing, &self.hosting]
    }

    fn url(&self, name: &str) -> String {
        format!("{}{name}", url_of(&self.node))
    }

    /// `FROM` a task on the object `name`.
    fn program(&self, name: &str, module: &str, arguments: &str) -> String {
        format!("run_program('{}', '{module}'{arguments})", self.url(name))
    }

    fn metric(&self, name: &str) -> u64 {
        let (mut http, mut page) = (
            TcpStream::connect(self.node.address()).unwrap(),
            String::new(),
        );
        http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        http.read_to_string(&mut page).unwrap();
        let value = |line: &str| {
            line.strip_prefix(&format!("nearside_{name} "))?
                .parse()
                .ok()
        };
        page.lines().find_map(value).unwrap()
    }

    async fn wait_for(&self, metric: &str, value: u64) {
        for _ in 0..600 {
            if self.metric(metric) == value {
                return;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("{metric} stays at {}", self.metric(metric));
    }
}

/// Writes a module with 16 pages of memory, and returns its path. Each export is a declaration and a body.
fn module(lake: &Lake, exports: &[(&str, &str)], data: &str) -> String {
    let function = |(declaration, body): &(&str, &str)| {
        format!(r#"(func (export "nearside/1 {declaration}") (param $size i32) {body})"#)
    };
    let functions: String = exports.iter().map(function).collect();
    let memory = format!(r#"(memory (export "memory") 16) (data (i32.const 0) "{data}")"#);
    write_module(
        lake,
        &wat::parse_str(format!("(module {IMPORTS} {memory} {functions})")).unwrap(),
    )
}

fn write_module(lake: &Lake, bytes: &[u8]) -> String {
    let name = format!("_modules/{}.wasm", lake.files().len());
    lake.write_bytes(&name, bytes);
    lake.path(&name).display().to_string()
}
