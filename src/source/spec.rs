//! The fields that the kinds of source have in common, checked and parsed.

use std::time::Duration;

use super::{Cause, Fault};
use crate::api::source::Provider;
use crate::api::{Interval, LocalRef};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub interval: Duration,
    pub timeout: Duration,
}

impl Timing {
    pub fn parse(interval: &Interval, timeout: Option<&Interval>) -> Result<Self, Fault> {
        let timeout = timeout.map(|timeout| timeout.positive("spec.timeout")).transpose();
        Ok(Self {
            interval: interval.period("spec.interval").map_err(invalid)?.max(SHORTEST_INTERVAL),
            timeout: timeout.map_err(invalid)?.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

pub fn invalid(message: impl ToString) -> Fault {
    Cause::Spec.because(message)
}

/// A field that is blank is not set.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub fn needs_workload_identity(field: &str) -> Fault {
    invalid(format!(
        "{field} is not supported: use spec.secretRef, as holdfast has no workload identity"
    ))
}

/// A Secret comes before a cloud's identity, as in Flux.
pub fn check_provider(provider: Option<Provider>, secret: Option<&LocalRef>) -> Result<(), Fault> {
    match provider.filter(|_| secret.is_none()) {
        None | Some(Provider::Generic) => Ok(()),
        Some(Provider::Aws) => Err(needs_workload_identity("spec.provider: aws")),
        Some(Provider::Azure) => Err(needs_workload_identity("spec.provider: azure")),
        Some(Provider::Gcp) => Err(needs_workload_identity("spec.provider: gcp")),
    }
}
