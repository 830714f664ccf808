//! Stores that are reached with credentials from a catalog, and never with the process's own.

mod credential;
mod open;
mod place;

pub(crate) use credential::VendedProvider;
pub use credential::{CredentialVendor, VendedCredential};
pub use open::open_vended_store;
pub use place::VendedPlace;
