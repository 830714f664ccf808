use std::fs::{self, File};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use nearside_stores::{LocalStore, StoreOptions, Traffic, open_store};
use object_store::path::Path;
use object_store::{Error, GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode};
use tempfile::{TempDir, tempdir};

fn folder_with(files: &[&str]) -> TempDir {
    let folder = tempdir().unwrap();
    for name in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "0123456789").unwrap();
    }
    folder
}

fn location(folder: &TempDir, name: &str) -> Path {
    Path::from_absolute_path(folder.path().join(name)).unwrap()
}

async fn names(store: &LocalStore) -> object_store::Result<Vec<String>> {
    store
        .list(None)
        .map_ok(|object| object.location.to_string())
        .try_collect()
        .await
}

#[tokio::test]
async fn reads_are_right_and_counted() {
    let folder = folder_with(&["a"]);
    let traffic = Arc::new(Traffic::default());
    let opened = open_store(
        &"file:///".parse().unwrap(),
        &StoreOptions::default(),
        traffic.clone(),
    );
    let (store, a) = (opened.unwrap().store, location(&folder, "a"));

    assert_eq!(store.head(&a).await.unwrap().size, 10);
    assert_eq!(store.get_range(&a, 8..20).await.unwrap(), "89");
    assert_eq!(
        store.get_ranges(&a, &[0..1, 4..7]).await.unwrap(),
        ["0", "456"]
    );
    let suffix = GetOptions::new().with_range(Some(GetRange::Suffix(3)));
    assert_eq!(
        store
            .get_opts(&a, suffix)
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap(),
        "789"
    );
    assert_eq!((traffic.requests(), traffic.bytes()), (5, 9));

    assert!(store.get_range(&a, 10..11).await.is_err());
    for missing in ["b", "a/b", ""] {
        let head = store.head(&location(&folder, missing)).await;
        assert!(matches!(head, Err(Error::NotFound { .. })), "{head:?}");
    }
}

#[tokio::test]
async fn a_written_object_has_one_etag_everywhere() {
    let (folder, store) = (folder_with(&[]), LocalStore::new());
    let (prefix, object) = (location(&folder, "t"), location(&folder, "t/a b%20é"));
    store.put(&object, "new".into()).await.unwrap();

    let head = store.head(&object).await.unwrap();
    assert_eq!(store.get(&object).await.unwrap().meta, head);
    assert_eq!(
        store.list(Some(&prefix)).next().await.unwrap().unwrap(),
        head
    );
    assert_eq!(
        store
            .list_with_delimiter(Some(&prefix))
            .await
            .unwrap()
            .objects,
        [head]
    );
}

#[tokio::test]
async fn a_rewrite_with_the_same_size_and_mtime_is_a_new_version() {
    let (folder, store) = (folder_with(&["a"]), LocalStore::new());
    let file = File::options()
        .write(true)
        .open(folder.path().join("a"))
        .unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    let a = location(&folder, "a");
    for round in 0..20 {
        let pinned = GetOptions::new().with_if_match(store.head(&a).await.unwrap().e_tag);
        store.get_opts(&a, pinned.clone()).await.unwrap();
        file.write_all_at(&[round], 0).unwrap();
        file.set_modified(modified).unwrap();
        assert!(matches!(
            store.get_opts(&a, pinned).await,
            Err(Error::Precondition { .. })
        ));
    }
}

#[tokio::test]
async fn a_long_read_streams_and_notices_a_rewrite() {
    const SIZE: u64 = (70 << 20) + 1;
    let (folder, store) = (folder_with(&[]), LocalStore::new());
    let file = File::create(folder.path().join("big")).unwrap();
    file.write_all_at(b"z", SIZE - 1).unwrap();
    let big = location(&folder, "big");
    let whole = store.get(&big).await.unwrap().bytes().await.unwrap();
    assert_eq!((whole.len() as u64, whole.last()), (SIZE, Some(&b'z')));

    let mut pieces = store.get(&big).await.unwrap().into_stream();
    pieces.next().await.unwrap().unwrap();
    file.write_all_at(b"y", SIZE - 1).unwrap();
    assert!(matches!(
        pieces.next().await,
        Some(Err(Error::Precondition { .. }))
    ));
}

#[tokio::test]
async fn a_listing_starts_after_an_offset() {
    let folder = folder_with(&["A=1/a", "_m", "a/a", "a/c", "a0", "b/a"]);
    let store = LocalStore::confined(folder.path()).unwrap();
    for (offset, rest) in [
        ("_", &["_m", "a/a", "a/c", "a0", "b/a"][..]),
        ("a/a", &["a/c", "a0", "b/a"]),
        ("b/a", &[]),
    ] {
        let listing = store.list_with_offset(None, &offset.into());
        let names = listing.map_ok(|object| object.location.to_string());
        assert_eq!(names.try_collect::<Vec<_>>().await.unwrap(), rest);
    }
}

#[tokio::test]
async fn a_listing_passes_over_broken_links_loops_and_uploads() {
    let folder = folder_with(&["t/2024/01/a", "t/b", "t/c#1"]);
    symlink("nowhere", folder.path().join("t/dangling")).unwrap();
    symlink("..", folder.path().join("t/2024/loop")).unwrap();
    symlink("b", folder.path().join("t/link")).unwrap();
    let store = LocalStore::confined(folder.path()).unwrap();
    assert_eq!(
        names(&store).await.unwrap(),
        ["t/2024/01/a", "t/b", "t/link"]
    );

    let shallow = store.list_with_delimiter(Some(&"t".into())).await.unwrap();
    assert_eq!(
        (shallow.common_prefixes, shallow.objects.len()),
        (vec!["t/2024".into()], 2)
    );
    assert_eq!(store.list(Some(&"missing".into())).count().await, 0);
}

#[tokio::test]
async fn an_unreadable_folder_is_named() {
    let folder = folder_with(&["a", "locked/b"]);
    let locked = folder.path().join("locked");
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o000)).unwrap();
    let is_superuser = fs::read_dir(&locked).is_ok();
    let listing = names(&LocalStore::confined(folder.path()).unwrap()).await;
    fs::set_permissions(&locked, fs::Permissions::from_mode(0o700)).unwrap();
    if is_superuser {
        assert_eq!(listing.unwrap(), ["a", "locked/b"]);
    } else {
        assert!(matches!(listing, Err(Error::PermissionDenied { path, .. }) if path == "locked"));
    }
}

#[tokio::test]
async fn a_confined_store_stays_inside_and_is_read_only() {
    let folder = folder_with(&["root/a", "outside/b"]);
    let root = folder.path().join("root");
    symlink("../outside/b", root.join("file")).unwrap();
    symlink(folder.path().join("outside"), root.join("folder")).unwrap();
    symlink(root.join("a"), root.join("inside")).unwrap();
    let store = LocalStore::confined(&root).unwrap();

    assert_eq!(names(&store).await.unwrap(), ["a", "inside"]);
    assert_eq!(store.get_range(&"inside".into(), 1..3).await.unwrap(), "12");
    for name in ["file", "folder/b", "folder/missing"] {
        let refused = store.head(&name.into()).await;
        assert!(
            matches!(refused, Err(Error::PermissionDenied { .. })),
            "{name}: {refused:?}"
        );
    }
    assert!(store.get(&"../outside/b".into()).await.is_err());
    assert!(
        store
            .list_with_delimiter(Some(&"folder".into()))
            .await
            .is_err()
    );
    assert!(store.put(&"a".into(), "new".into()).await.is_err());
    assert!(store.delete(&"a".into()).await.is_err());
    assert_eq!(fs::read(root.join("a")).unwrap(), b"0123456789");
    assert!(LocalStore::confined(&root.join("a")).is_err());
}

#[tokio::test]
async fn of_many_conditional_puts_one_makes_the_file() {
    let (folder, store) = (tempdir().unwrap(), LocalStore::new());
    let root = Path::from_filesystem_path(folder.path()).unwrap();
    let path = root.join("log").join("0.json");
    let put = |n: usize| store.put_opts(&path, n.to_string().into(), PutMode::Create.into());
    let outcomes = futures::future::join_all((0..8).map(put)).await;

    let is_taken =
        |outcome: &&Result<_, Error>| matches!(outcome, Err(Error::AlreadyExists { .. }));
    assert_eq!(outcomes.iter().filter(is_taken).count(), 7, "{outcomes:?}");
    let winner = outcomes.iter().position(Result::is_ok).unwrap();
    let log = folder.path().join("log");
    assert_eq!(
        fs::read_to_string(log.join("0.json")).unwrap(),
        winner.to_string()
    );
    assert_eq!(fs::read_dir(log).unwrap().count(), 1);
}

#[tokio::test]
async fn a_pipe_is_not_taken_for_a_missing_file() {
    let folder = tempdir().unwrap();
    let mut mkfifo = std::process::Command::new("mkfifo");
    let made = mkfifo.arg(folder.path().join("pipe")).status().unwrap();
    assert!(made.success());
    let found = LocalStore::new().head(&location(&folder, "pipe")).await;
    let error = found.unwrap_err();
    assert!(!matches!(error, Error::NotFound { .. }), "{error}");
    assert!(error.to_string().contains("it is a pipe"), "{error}");
}
