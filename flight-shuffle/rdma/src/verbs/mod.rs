//! The fabric over libibverbs.

mod completions;
mod details;
mod devices;
mod exposer;
mod link;
mod memory;
mod pipeline;
mod port;
mod queue_pair;
mod reader;
mod route;

use std::error::Error;
use std::{io, iter};

pub(crate) use devices::Devices;

/// Words an error by its root, since sideway's outer messages omit the system's reason.
fn cannot<E: Error + 'static>(action: &'static str) -> impl Fn(E) -> io::Error {
    move |error| {
        let error: &dyn Error = &error;
        let root = iter::successors(Some(error), |&error| error.source()).last();
        io::Error::other(format!("cannot {action}: {}", root.unwrap_or(error)))
    }
}
