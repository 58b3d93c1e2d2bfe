use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server did not answer within {}s", .0.as_secs())]
    Timeout(Duration),
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    #[error("{0:?} is not a valid name")]
    InvalidName(String),
    #[error("the cluster does not serve the kind {0}: install its CRD, or fix apiVersion and kind")]
    UnknownKind(String),
    #[error("the API group {0} is not available")]
    GroupUnavailable(String),
}

/// The `Status` that the server answers a failed request with.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Details,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub field: String,
}

impl Error {
    /// The answer of a server, or of a proxy before it, that is no success.
    pub(super) fn refused(status: http::StatusCode, body: &[u8]) -> Self {
        let mut refusal: Refusal = serde_json::from_slice(body).unwrap_or_default();
        refusal.code = status.as_u16();
        if refusal.message.is_empty() {
            refusal.message = format!("the API server answered {status}");
        }
        Self::Refused(refusal)
    }

    pub(super) fn unreachable(error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        Self::Unreachable(root.unwrap_or(error).to_string())
    }

    /// Something changed since it was read, so what was decided on it must be decided again.
    pub fn conflict(message: String) -> Self {
        Self::Refused(Refusal { code: 409, message, ..Refusal::default() })
    }

    /// What was asked for cannot be done as it stands.
    pub fn invalid(message: String) -> Self {
        Self::Refused(Refusal { code: 400, message, ..Refusal::default() })
    }

    /// Whether the object's own validation refused it, as opposed to a policy or a webhook.
    pub fn is_about_fields(&self) -> bool {
        self.refusal().is_some_and(|Refusal { code, details: Details { causes }, .. }| {
            *code == 422 && !causes.is_empty() && causes.iter().all(|cause| !cause.field.is_empty())
        })
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.code)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        match self {
            // The server reports a manifest that does not fit its schema as a 500.
            Self::Refused(refusal)
                if refusal.message.contains("failed to create typed patch object") =>
            {
                false
            }
            Self::Refused(refusal) => matches!(refusal.code, 409 | 410 | 429 | 500..),
            Self::InvalidName(_) | Self::UnknownKind(_) => false,
            _ => true,
        }
    }
}

impl From<serde_json::Error> for Error {
    /// Leaves out serde's own text, which can quote a value.
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(format!(
            "unexpected JSON at line {}, column {}",
            error.line(),
            error.column()
        ))
    }
}
