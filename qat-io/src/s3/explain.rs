//! Rewrites an S3 failure as one sentence that names its cause.
//!
//! object_store keeps the status and body of a response in private types, so
//! they are read from its message. The body is never passed on whole: it can
//! echo the access key and the session token.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use object_store::Error;
use object_store::client::HttpError;
use object_store::path::Path;

use crate::store::failure;

#[derive(Debug)]
pub(super) struct Bucket {
    pub(super) name: String,
    pub(super) endpoint: String,
}

impl Bucket {
    /// Keeps the variants on which callers act.
    pub(super) fn explain(&self, location: &Path, error: Error) -> Error {
        let Self { name, endpoint } = self;
        let path = format!("s3://{name}/{location}");
        let text = error.to_string();
        let code = between(&text, "<Code>", "</Code>");
        let status = between(&text, "status code: ", ":");
        let status_is = |number| status.is_some_and(|status| status.starts_with(number));
        let because = |reason: &str| io::Error::other(reason.to_owned()).into();

        if text.contains("/latest/api/token") || text.contains("/latest/meta-data/") {
            return failure(
                ErrorKind::PermissionDenied,
                format!(
                    "no AWS credentials were found for s3://{name}: set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or AWS_SKIP_SIGNATURE=true for a public bucket"
                ),
            );
        }
        if code == Some("NoSuchBucket") {
            return failure(
                ErrorKind::NotFound,
                format!("the bucket {name} does not exist at {endpoint}"),
            );
        }
        if let Some(reason) = refusal(code, status_is("401") || status_is("403")) {
            return Error::PermissionDenied {
                path,
                source: because(reason),
            };
        }
        if text.contains("redirect without LOCATION")
            || code == Some("AuthorizationHeaderMalformed")
        {
            let region = between(&text, "<Region>", "</Region>").unwrap_or("its region");
            return failure(
                ErrorKind::InvalidInput,
                format!("the bucket {name} is in another region: set AWS_REGION to {region}"),
            );
        }
        if status_is("412") {
            return Error::Precondition {
                path,
                source: because("its ETag has changed"),
            };
        }
        let causes =
            || std::iter::successors(Some(&error as &dyn StdError), |&error| error.source());
        if causes().any(|cause| cause.is::<HttpError>()) {
            let cause = causes().last().map(ToString::to_string).unwrap_or_default();
            return failure(
                ErrorKind::NotConnected,
                format!("cannot reach {endpoint} for {path}: {cause}"),
            );
        }
        match (error, status) {
            (Error::NotFound { .. }, _) => Error::NotFound {
                path,
                source: because("no such object"),
            },
            (Error::Generic { .. }, Some(status)) => {
                let detail = between(&text, "<Message>", "</Message>").or(code);
                let detail = detail
                    .map(|detail| format!(" ({detail})"))
                    .unwrap_or_default();
                failure(
                    ErrorKind::Other,
                    format!("{endpoint} answered {status} for {path}{detail}"),
                )
            }
            (Error::Generic { source, .. }, None) => failure(
                ErrorKind::Other,
                format!("{endpoint} gave no valid S3 answer for {path}: {source}"),
            ),
            (error, _) => error,
        }
    }
}

fn refusal(code: Option<&str>, is_forbidden: bool) -> Option<&'static str> {
    Some(match code {
        Some("InvalidAccessKeyId") => "wrong credentials, the access key is unknown",
        Some("SignatureDoesNotMatch") => "wrong credentials, the secret key does not match",
        Some("ExpiredToken" | "TokenRefreshRequired") => "the credentials have expired",
        Some("InvalidToken" | "InvalidTokenId") => {
            "wrong credentials, the session token is not valid"
        }
        Some("RequestTimeTooSkewed") => "this machine's clock is too far from the server's",
        // The answer to a HEAD request has no body, and so no code.
        _ if is_forbidden => "the credentials are wrong or do not allow it",
        _ => return None,
    })
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}
