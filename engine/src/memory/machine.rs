//! How much memory this process may have before it is killed.

use std::fs;
use std::path::Path;

/// The least of the machine's memory and the limits of its control groups.
pub(super) fn memory_bytes() -> Option<u64> {
    // SAFETY: `sysconf` only reads a number.
    let [pages, page_bytes] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical = u64::try_from(pages)
        .ok()?
        .checked_mul(u64::try_from(page_bytes).ok()?)?;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(
        group_limit(&groups, Path::new("/sys/fs/cgroup"))
            .map_or(physical, |limit| limit.min(physical)),
    )
}

/// A group is bound by those above it too. In a container the mount starts at the container's own.
fn group_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |group: &Path| {
            fs::read_to_string(mount.join(group).join(file))
                .ok()?
                .trim()
                .parse::<u64>()
                .ok()
        };
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(limit)
            .min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_in_both_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "4000\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        let limit = |groups| group_limit(groups, mount.path());
        assert_eq!(limit("0::/pod/app\n"), Some(4000));
        assert_eq!(limit("5:cpu:/x\n4:memory:/docker/abc\n"), Some(3000));
        assert_eq!(limit("0::/other\n"), None);
    }
}
