//! The index of a HelmRepository, downloaded only when it has changed.

use chrono::{DateTime, TimeDelta};
use reqwest::header::{DATE, ETAG, HeaderName, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqwest::{Method, StatusCode};

use super::repository::{Repository, beneath};
use crate::api::helm_repository::Spec;
use crate::api::source::Observed;
use crate::artifact::Blob;
use crate::helm::index;
use crate::net::http::{self, Answer};
use crate::net::{self, Remote};
use crate::source::cache::{Attempt, Made};
use crate::source::inputs::Within;
use crate::source::package::Package;
use crate::source::spec::invalid;
use crate::source::{Fault, Fetched, Fetcher, Wanted};

/// An index as it was last sent. One that is unusable is not downloaded again either.
#[derive(Clone)]
struct Sent {
    condition: Option<(HeaderName, String)>,
    digest: String,
    package: Result<Package, Fault>,
}

pub struct IndexFetcher {
    repository: Repository,
    wanted: Wanted,
}

impl IndexFetcher {
    pub async fn new(spec: &Spec, within: Within<'_>, wanted: Wanted) -> Result<Self, Fault> {
        Ok(Self { repository: Repository::of(spec, within).await?, wanted })
    }
}

impl Fetcher for IndexFetcher {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let package = self
            .repository
            .index(attempt)?
            .ok_or_else(|| invalid("one of the type oci has no artifact"))?;
        let revision = package.blob.digest.clone();
        self.wanted.require(|artifact| artifact.revision == revision)?;

        let made = Made {
            revision,
            origin: String::new(),
            package,
            metadata: None,
            observed: Observed::default(),
        };
        Ok(attempt.keep(made))
    }
}

impl Repository {
    /// `None` for a registry.
    pub fn index(&self, attempt: &Attempt) -> Result<Option<Package>, Fault> {
        let Self::Http { remote, .. } = self else { return Ok(None) };
        let remote = beneath(remote, "index.yaml")?;
        let sent =
            attempt.sharing.recent(&remote, |before| download_index(&remote, before, attempt));
        sent.and_then(|sent| sent.package).map(Some).map_err(|fault| fault.within(&remote))
    }
}

fn download_index(
    remote: &Remote,
    before: Option<&Sent>,
    attempt: &Attempt,
) -> Result<Sent, Fault> {
    let condition = before.and_then(|it| it.condition.as_ref());
    let request = |at: &Remote| {
        let request = http::request(at, Method::GET, "")?;
        Ok(condition
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value)))
    };
    let (at, answer) = http::exchange(remote, request, Ok, attempt.deadline)?;
    if let Some(before) = before.filter(|_| answer.status() == StatusCode::NOT_MODIFIED) {
        return Ok(before.clone());
    }
    let answer = answer.successful(&at)?;
    let condition = condition_for(&answer);
    let (digest, package) = match Blob::copy(answer, "the index", index::MOST_MIB, attempt.folder) {
        Err(error @ net::Error::TooLarge(_)) => (String::new(), Err(error.into())),
        Err(error) => return Err(error.into()),
        Ok(blob) => {
            let same = before.filter(|it| it.digest == blob.digest).map(|it| it.package.clone());
            (blob.digest.clone(), same.unwrap_or_else(|| Package::of_index(blob)))
        }
    };
    Ok(Sent { condition, digest, package })
}

/// A date tells of no change within its own second, so one that recent is not used.
fn condition_for(answer: &Answer) -> Option<(HeaderName, String)> {
    if let Some(etag) = answer.header(ETAG) {
        return Some((IF_NONE_MATCH, etag.into()));
    }
    let time = |name| DateTime::parse_from_rfc2822(answer.header(name)?).ok();
    let is_settled = time(DATE)? - time(LAST_MODIFIED)? > TimeDelta::seconds(1);
    answer.header(LAST_MODIFIED).filter(|_| is_settled).map(|date| (IF_MODIFIED_SINCE, date.into()))
}
