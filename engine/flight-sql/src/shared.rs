//! What all the calls of a server share.

use nearside::Nearside;

use crate::runner::Runner;
use crate::sessions::Sessions;

pub(crate) struct ServerState {
    pub(crate) root: Nearside,
    pub(crate) sessions: Sessions,
    pub(crate) runner: Runner,
}
