//! Reads on behalf of another program. Each `helm` begins with the same three, which programs that
//! wait for their turn together can share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderValue;
use parking_lot::Mutex;

use super::{Client, Error};

/// Like the catalog, they are shared by all identities.
const SHARED_PATHS: [&str; 3] = ["/version", "/api", "/apis"];
/// A render at the end of a long queue is to see the CRDs that those before it have brought.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// The type and the bytes.
type Answer = (HeaderValue, Bytes);

/// By path, with when and for which type each was asked. It lasts as long as a reader does.
#[derive(Default)]
pub(super) struct Answers(Mutex<HashMap<&'static str, (Instant, String, Answer)>>);

/// It gives no answer that was asked for before it was made.
pub struct RelayedReader {
    client: Client,
    since: Instant,
    answers: Arc<Answers>,
}

impl Client {
    pub fn relayed_reader(&self) -> RelayedReader {
        let mut shared = self.discovery.relayed.lock();
        let answers = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&answers);
        RelayedReader { client: self.clone(), since: Instant::now(), answers }
    }
}

impl RelayedReader {
    /// `target` is a path with its query.
    pub async fn read(&self, target: &str, accept: &str) -> Result<Answer, Error> {
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let Some(path) = SHARED_PATHS.into_iter().find(|it| *it == path) else {
            return self.client.read_as(target, accept).await;
        };
        if let Some((asked, accepted, answer)) = self.answers.0.lock().get(path)
            && *asked > self.since
            && asked.elapsed() < SHARED_FOR
            && accepted == accept
        {
            return Ok(answer.clone());
        }
        let asked = Instant::now();
        let answer = self.client.read_as(target, accept).await?;
        self.answers.0.lock().insert(path, (asked, accept.into(), answer.clone()));
        Ok(answer)
    }
}
