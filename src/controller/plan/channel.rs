//! Asking a channel for its version. Plans that name one URL share one answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use crate::manifest::is_label_value;
use crate::node_upgrade::{Version, as_tag};

const POLL_INTERVAL: Duration = Duration::from_secs(15 * 60);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(2 * 60);
const TIMEOUT: Duration = Duration::from_secs(15);

/// No message holds the URL, which may hold a token.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is not an http or https URL")]
    Url,
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    #[error("it answered {0}, where a channel answers 302 Found")]
    Status(StatusCode),
    #[error("it answered 302 Found with no usable Location")]
    NoLocation,
    #[error("it points at {0:?}, which is not a version")]
    NotAVersion(String),
}

#[derive(Clone)]
pub struct Answer {
    pub version: Result<String, Error>,
    pub expires: Instant,
    lifetime: Duration,
}

#[derive(Default)]
pub struct Channels(Mutex<HashMap<String, Arc<OnceCell<Answer>>>>);

impl Channels {
    /// The latest answer, after asking again if it has expired. `on_news` is called after asking.
    pub async fn answer(&self, url: &str, on_news: impl FnOnce()) -> Answer {
        let (cell, previous) = {
            let mut cells = self.0.lock();
            let is_in_use = |answer: &Answer| answer.expires.elapsed() < POLL_INTERVAL;
            cells.retain(|_, cell| cell.get().is_none_or(is_in_use));
            let cell = cells.entry(url.into()).or_default();
            let expired = cell.get().filter(|answer| answer.expires <= Instant::now()).cloned();
            if expired.is_some() {
                *cell = Arc::default();
            }
            (cell.clone(), expired)
        };
        let ask = || async {
            let version = ask(url).await;
            let failed = previous.filter(|answer| answer.version.is_err());
            let lifetime = match version {
                Ok(_) => POLL_INTERVAL,
                Err(_) => failed.map_or(FIRST_RETRY, |it| (it.lifetime * 2).min(LONGEST_RETRY)),
            };
            on_news();
            Answer { version, expires: Instant::now() + lifetime, lifetime }
        };
        cell.get_or_init(ask).await.clone()
    }

    pub fn forget(&self, url: &str) {
        self.0.lock().remove(url);
    }
}

async fn ask(url: &str) -> Result<String, Error> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(Error::Url)?;
    let unreachable = |error: reqwest::Error| {
        Error::Unreachable(anyhow::Error::from(error.without_url()).root_cause().to_string())
    };
    let client = reqwest::Client::builder()
        .user_agent("holdfast")
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT);
    let response = client.build().map_err(unreachable)?.get(url.clone()).send().await;
    let response = response.map_err(unreachable)?;
    let location = response.headers().get("location").and_then(|value| value.to_str().ok());
    version_in(&url, response.status(), location)
}

fn version_in(url: &Url, status: StatusCode, location: Option<&str>) -> Result<String, Error> {
    let last_segment = |url: &Url| {
        let segment = url.path().rsplit('/').find(|segment| !segment.is_empty());
        as_tag(&percent_decode_str(segment.unwrap_or_default()).decode_utf8_lossy())
    };
    let version = match status {
        StatusCode::FOUND => {
            let location = location.filter(|text| !text.is_empty()).ok_or(Error::NoLocation)?;
            last_segment(&url.join(location).map_err(|_| Error::NoLocation)?)
        }
        // The page of one release is a channel that never moves.
        StatusCode::OK if Version::parse(&last_segment(url)).is_some_and(|it| it.is_exact()) => {
            last_segment(url)
        }
        _ => return Err(Error::Status(status)),
    };
    // A proxy's redirect to its login page is a 302 too.
    if is_label_value(&version) && version.contains(|it: char| it.is_ascii_digit()) {
        Ok(version)
    } else {
        Err(Error::NotAVersion(crate::api::shorten(&version, 80)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_302_to_a_version_or_the_page_of_a_release_gives_one() {
        let release = Some("v1.31.2-k3s1");
        for (path, status, location, expected) in [
            ("stable", 302, Some("https://git.example/tag/v1.31.2+k3s1"), release),
            ("stable", 302, Some("../tag/v1.31.2%2Bk3s1/?from=stable#top"), release),
            ("v1.31.2+k3s1", 200, None, release),
            ("v1.31", 200, None, None),
            ("stable", 200, None, None),
            ("stable", 301, Some("/v1.31.2+k3s1"), None),
            ("stable", 302, None, None),
            ("v1.31", 302, Some(""), None),
            ("stable", 302, Some("/login?next=v1"), None),
            ("stable", 302, Some("/v1%20--force"), None),
            ("stable", 503, Some("/v1.31.2"), None),
        ] {
            let url = format!("https://update.example/channels/{path}").parse().unwrap();
            let found = version_in(&url, status.try_into().unwrap(), location);
            assert_eq!(found.as_deref().ok(), expected, "{path} {status} {location:?}");
        }
    }
}
