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
    /// Something changed since it was read, so what was decided on it must be decided again.
    #[error("{0}")]
    Stale(String),
    /// Something that it needs is on its way.
    #[error("{0}")]
    NotReady(String),
    /// What was asked for cannot be done as it stands.
    #[error("{0}")]
    Invalid(String),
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
    pub name: String,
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

    /// Whether the object's own validation refused it, as opposed to a policy or a webhook.
    pub fn is_about_fields(&self) -> bool {
        self.refusal().is_some_and(|Refusal { code, details: Details { causes, .. }, .. }| {
            *code == 422 && !causes.is_empty() && causes.iter().all(|cause| !cause.field.is_empty())
        })
    }

    /// Whether a new object might be accepted where this update was not. A webhook or a policy may
    /// refuse an update for any reason, so it must say that something is immutable.
    pub fn is_about_the_update(&self) -> bool {
        self.is_about_fields()
            || self.refusal().is_some_and(|refusal| {
                matches!(refusal.code, 400 | 403 | 422)
                    && ["is immutable", "immutable field"]
                        .iter()
                        .any(|it| refusal.message.contains(it))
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

    /// The API server and etcd each have a limit, and three ways to say so.
    pub fn is_too_large(&self) -> bool {
        self.refusal().is_some_and(|Refusal { code, message, .. }| {
            *code == 413
                || message.contains("request is too large")
                || message.contains("larger than max")
        })
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) || matches!(self, Self::Stale(_))
    }

    /// Whether a 404 is about the kind: one about an object names it.
    pub fn is_unserved(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.code == 404 && refusal.details.name.is_empty())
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
            Self::InvalidName(_) | Self::UnknownKind(_) | Self::Invalid(_) => false,
            _ => true,
        }
    }
}

/// Runs `attempt` again while it conflicts with someone else's write.
pub async fn retrying<T, F>(attempt: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    const ATTEMPTS: usize = 8;
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.is_conflict() => {}
            answer => return answer,
        }
    }
    attempt().await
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
