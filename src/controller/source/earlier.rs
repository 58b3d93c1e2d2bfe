//! A revision that a source has moved on from. Each is fetched once, for all who ask while it is in use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::Sources;
use crate::source::{Artifact, SourceRef, Unavailable, Wanted};

/// All the members of a stage ask at once, and must not each wait for a server that is down.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);

/// Held during a fetch. It has the revision that last failed, when, and why.
pub type Turn = Arc<tokio::sync::Mutex<Option<(String, Instant, String)>>>;

impl Sources {
    /// It comes from the server whoever polls that, since source-controller soon drops an older artifact.
    pub async fn earlier(
        &self,
        key: &SourceRef,
        revision: &str,
    ) -> Result<Arc<Artifact>, Unavailable> {
        match (self.answers.ask(key, None), self.answers.in_use(key, revision)) {
            (_, Some(artifact)) => Ok(artifact),
            // The newest may be the very one.
            (Err(Unavailable::Pending), _) => Err(Unavailable::Pending),
            _ => self.fetch_earlier(key, revision).await.map_err(Unavailable::Failed),
        }
    }

    async fn fetch_earlier(
        &self,
        key: &SourceRef,
        revision: &str,
    ) -> Result<Arc<Artifact>, String> {
        let source = self.get(key).ok_or("the source does not exist")?;
        let turn = self.with_state(key, |state| state.earlier.clone());
        let mut failure = turn.lock().await;
        match (self.answers.in_use(key, revision), &*failure) {
            (Some(artifact), _) => return Ok(artifact),
            (None, Some((of, at, why))) if of == revision && at.elapsed() < FAILURE_LIFETIME => {
                return Err(why.clone());
            }
            (None, _) => {}
        }
        let fetched = async {
            let wanted = Wanted::earlier(&source, revision)?;
            self.fetch(key, &source, wanted, Instant::now(), &CancellationToken::new()).await
        };
        let artifact =
            fetched.await.map_err(|fault| fault.message).and_then(|it| it.stored.artifact());
        *failure =
            artifact.as_ref().err().map(|why| (revision.into(), Instant::now(), why.clone()));
        artifact.inspect(|artifact| self.answers.share(key, artifact))
    }
}
