use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A query over the table of [`Home::with_table`], and its answer as CSV.
pub(crate) const QUERY: &str = "SELECT count(*) AS n, sum(id) AS total FROM t WHERE digit = 7";
pub(crate) const ANSWER: &str = "n,total\n5000,125010000\n";

/// A home and working folder in which the binary sees nothing of the real user.
pub(crate) struct Home(TempDir);

impl Home {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `data/t.parquet`: `id` from 1 to 50,000, its last `digit`, and a `name`.
    pub(crate) fn with_table() -> Self {
        let home = Self::new();
        let copy = "COPY (SELECT value AS id, value % 10 AS digit, md5(value::text) AS name \
            FROM generate_series(1, 50000)) TO 'data/t.parquet'";
        home.command(&["--no-cache", "-c", copy]).run().output();
        home
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("NEARSIDE_TEST_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_nearside").into()));
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env_clear()
            .env("HOME", self.0.path())
            .env("TMPDIR", self.0.path())
            .env("NEARSIDE_CACHE_DIR", "cache")
            .env("NEARSIDE_CACHE_SIZE", "32MiB")
            .stdin(Stdio::null());
        command
    }

    /// Runs `sql`, with CSV output and statistics.
    pub(crate) fn sql(&self, options: &[&str], sql: &str) -> Command {
        let mut command = self.command(&["--format", "csv", "--stats", "stats.jsonl", "-c", sql]);
        command.args(options);
        command
    }

    /// The complete lines of the statistics file.
    pub(crate) fn statistics(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("stats.jsonl")).unwrap_or_default();
        let lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub(crate) fn last_statistic(&self, key: &str) -> u64 {
        self.statistics().last().unwrap()[key].as_u64().unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    /// The output of a run that succeeded in silence.
    #[track_caller]
    pub(crate) fn output(self) -> String {
        assert_eq!(self.stderr, "", "{self:?}");
        self.output_despite_warnings()
    }

    #[track_caller]
    pub(crate) fn output_despite_warnings(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        assert!(
            self.stderr
                .lines()
                .all(|line| line.starts_with("warning: ")),
            "{self:?}"
        );
        self.stdout
    }

    /// Asserts a failure with one plain message that has all of `words`.
    #[track_caller]
    pub(crate) fn fails_with(&self, words: &[&str]) {
        assert_eq!(self.code, Some(1), "{self:?}");
        let message = self
            .stderr
            .strip_prefix("error: ")
            .unwrap_or_else(|| panic!("{self:?}"));
        assert_eq!(message.lines().count(), 1, "{self:?}");
        assert!(
            words.iter().all(|word| message.contains(word)),
            "{words:?} in {self:?}"
        );
        let noise = ["error: ", "Error", "panicked", "caused by", "<Code>"];
        assert!(
            !noise
                .iter()
                .any(|noise| message.replace("syntax error", "").contains(noise)),
            "{self:?}"
        );
    }
}

pub(crate) trait Run {
    fn run(&mut self) -> Outcome;
    fn start(&mut self) -> Running;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        let output = self.output().unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn start(&mut self) -> Running {
        // Tests that run in a shell's background would hand down an ignored SIGINT.
        // SAFETY: the hook makes one system call.
        unsafe {
            self.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let piped = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let stdout = child.stdout.take().map(BufReader::new);
        Running { child, stdout }
    }
}

/// A process that is killed if its test fails.
pub(crate) struct Running {
    pub(crate) child: Child,
    pub(crate) stdout: Option<BufReader<ChildStdout>>,
}

impl Running {
    pub(crate) fn send(&mut self, text: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    pub(crate) fn read_lines(&mut self, count: usize) -> String {
        let mut text = String::new();
        for _ in 0..count {
            self.stdout.as_mut().unwrap().read_line(&mut text).unwrap();
        }
        text
    }

    /// Waits until a server says where it listens.
    pub(crate) fn address(&mut self) -> String {
        let stderr = self.child.stderr.as_mut().unwrap();
        // Unbuffered, so that whatever follows stays in the pipe.
        let (mut line, mut byte) = (String::new(), [0]);
        while stderr.read(&mut byte).unwrap() == 1 && byte != *b"\n" {
            line.push(byte[0].into());
        }
        let address = line.strip_prefix("listening on ");
        address.unwrap_or_else(|| panic!("{line}")).to_owned()
    }

    pub(crate) fn stop(self, signal: libc::c_int) -> Outcome {
        // SAFETY: a plain system call, on a child of ours that has not been waited for.
        let sent = unsafe { libc::kill(self.child.id() as libc::pid_t, signal) };
        assert_eq!(sent, 0);
        self.finish()
    }

    /// Closes the input and waits for the exit.
    pub(crate) fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let stdout = self
            .stdout
            .take()
            .map(|rest| std::io::read_to_string(rest).unwrap());
        Outcome {
            stdout: stdout.unwrap_or_default(),
            stderr: std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap(),
            code: self.child.wait().unwrap().code(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Waits long, since an emulated guest is slow.
#[track_caller]
pub(crate) fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(300),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(10).max(start.elapsed() / 10));
    }
}

/// The whole response.
pub(crate) fn http_get(address: &str, path: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(socket).unwrap()
}
