//! What needs the AWS SDK: profiles and web identities.

mod client;
mod profile;
mod source;

pub(super) use self::profile::apply_profile;
pub(super) use self::source::SdkSource;
