//! `nearside storage`.

use nearside::Nearside;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Context, Failure, Result};
use crate::messages::note;
use crate::options::StorageOptions;

pub(crate) async fn run(options: &StorageOptions) -> Result<()> {
    let root = options
        .root
        .as_deref()
        .ok_or_else(|| Failure::new("storage needs --root, the folder or URL to serve"))?;
    let builder = options.security.apply(Nearside::builder())?;
    let builder = options.cache.apply(options.resources.apply(builder));

    // Before the announcement, which a supervisor may answer with a signal at once.
    let mut terminate = signal(SignalKind::terminate()).context("cannot catch SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot catch SIGINT")?;
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    let node = builder.storage_node(root, &options.listen).await?;
    note(format_args!("listening on {}", node.address()));
    stop().await;
    tokio::select! {
        () = node.shutdown() => Ok(()),
        () = stop() => Err(Failure::new("stopped by a second signal, with calls in progress")),
    }
}
