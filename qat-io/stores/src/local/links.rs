//! Where a path leads, whether or not anything is there.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As in Linux.
const MAX_LINKS: usize = 40;

/// Where the absolute `path` is, or would be made, once links are followed. A link to nothing
/// is followed too, so that the answer does not tell whether its target exists.
pub fn follow_links(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| follow(PathBuf::new(), path, &mut 0))
}

fn follow(mut reached: PathBuf, path: &Path, links: &mut usize) -> PathBuf {
    for component in path.components() {
        if component == Component::ParentDir {
            reached.pop();
            continue;
        }
        reached.push(component);
        if *links < MAX_LINKS
            && let Ok(target) = fs::read_link(&reached)
        {
            *links += 1;
            reached.pop();
            reached = follow(reached, &target, links);
        }
    }
    reached
}
