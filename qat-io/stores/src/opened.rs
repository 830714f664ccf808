//! What opening a store gives.

use std::sync::Arc;

use object_store::ObjectStore;

/// A store, and the name by which caches know it.
#[derive(Clone, Debug)]
pub struct OpenedStore {
    /// The store, rooted at the bucket or at `/`.
    pub store: Arc<dyn ObjectStore>,
    /// Tells apart buckets of one name on two endpoints. Holds no secret.
    pub identity: String,
}
