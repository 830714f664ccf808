//! A PostgreSQL server in a temporary folder, which listens only on a socket there.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::Result;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;
const PORT: &str = "5432";

pub(super) struct PostgresServer {
    process: Child,
    home: Home,
}

struct Home {
    programs: PathBuf,
    folder: TempDir,
    is_root: bool,
}

impl PostgresServer {
    pub(super) fn start() -> Result<Self> {
        let programs = programs().ok_or(
            "PostgreSQL is not installed; use .ci/with-postgres, or name a server with --postgres",
        )?;
        let folder = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let is_root = fs::metadata(&folder)?.uid() == 0;
        if is_root {
            chown(&folder, Some(NOBODY), Some(NOBODY))?;
        }
        let home = Home {
            programs,
            folder,
            is_root,
        };
        let made = home
            .command("initdb")
            .args(["--no-sync", "--locale=C", "--encoding=UTF8"])
            .args(["--auth=trust", "--username=postgres"])
            .output()?;
        if !made.status.success() {
            return Err(String::from_utf8_lossy(&made.stderr).into());
        }
        let log = home.folder.path().join("log");
        let process = home
            .command("postgres")
            .args(["-F", "-h", "", "-p", PORT, "-c", "log_min_messages=fatal"])
            .arg("-k")
            .arg(home.folder.path())
            .stderr(fs::File::create(&log)?)
            .spawn()?;
        let mut server = Self { process, home };
        while server.process.try_wait()?.is_none() {
            let mut probe = server.home.command("pg_isready");
            if probe.arg("-d").arg(server.address()).status()?.success() {
                return Ok(server);
            }
            thread::sleep(Duration::from_millis(100));
        }
        Err(format!("PostgreSQL did not start: {}", fs::read_to_string(log)?).into())
    }

    pub(super) fn address(&self) -> String {
        let folder = self.home.folder.path().display();
        format!("host='{folder}' port={PORT} user=postgres dbname=postgres")
    }
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        let mut stop = self.home.command("pg_ctl");
        let stopped = stop
            .args(["stop", "--no-wait", "--mode=immediate"])
            .status();
        if !stopped.is_ok_and(|status| status.success()) {
            self.process.kill().ok();
        }
        self.process.wait().ok();
    }
}

impl Home {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command
            .env_clear()
            .env("PGDATA", self.folder.path().join("data"));
        command.current_dir(&self.folder).stdout(Stdio::null());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// The folder of the `initdb` that is on `PATH`, or else where Debian puts it.
fn programs() -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let debians = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let debians = debians.flatten().map(|version| version.path().join("bin"));
    let initdb = env::split_paths(&path)
        .chain(debians)
        .find_map(|folder| folder.join("initdb").canonicalize().ok())?;
    initdb.parent().map(PathBuf::from)
}
