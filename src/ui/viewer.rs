//! One set of credentials, with all that has been read with them. Viewers share nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::feed::Feed;
use super::layout::Fault;
use super::pool::Pool;
use super::route::Route;
use crate::api::Kustomization;
use crate::cluster::{Client, Error, Resource, Task};
use crate::render::Allowed;
use crate::view::live::Live;

/// A watch outlasts its token and can miss an outage, so the server is asked this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const MOST_FEEDS: usize = 32;
const MOST_NAMESPACES: usize = 8;

#[derive(Clone)]
pub struct Settings {
    /// The only one to show.
    pub namespace: Option<String>,
    /// To the build of a rollback.
    pub allowed: Allowed,
}

pub struct Viewer {
    pub session: Arc<Session>,
    feeds: Pool<String, Feed>,
    _checks: Task,
}

/// What a page is read with.
pub struct Session {
    pub client: Client,
    pub user: Option<String>,
    /// Whether it may list Kustomizations in all namespaces, or why the server does not say.
    pub access: watch::Receiver<Result<bool, Fault>>,
    pub settings: Settings,
    overviews: Pool<String, Live>,
}

impl Viewer {
    /// Fails unless the server takes the credentials.
    pub async fn connect(client: Client, settings: Settings) -> Result<Self, Fault> {
        let (sees_all, user) = tokio::join!(sees_all(&client), client.user());
        let (news, access) = watch::channel(Ok(sees_all?));
        let asking = client.clone();
        let checks = Task::spawn(async move {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                let now = self::sees_all(&asking).await.map_err(Fault::from);
                news.send_if_modified(|before| std::mem::replace(before, now) != *before);
            }
        });
        let overviews = Pool::new(MOST_NAMESPACES, Duration::from_secs(60));
        let session = Arc::new(Session { client, user: user.ok(), access, settings, overviews });
        Ok(Self { session, feeds: Pool::new(MOST_FEEDS, Duration::from_secs(10)), _checks: checks })
    }

    /// Tabs with the same address share one.
    pub fn feed(&self, route: Route) -> Result<Arc<Feed>, Fault> {
        self.feeds.get_or_insert(route.href(), || Feed::start(self.session.clone(), route))
    }
}

impl Session {
    /// The namespace that lists are made in for a page about `wanted`, or `""` for all.
    pub fn scope(&self, wanted: Option<&str>) -> String {
        let of_account = self
            .user
            .as_deref()
            .and_then(|it| it.strip_prefix("system:serviceaccount:")?.split(':').next());
        match (&self.settings.namespace, &*self.access.borrow()) {
            (Some(only), _) => wanted.unwrap_or(only),
            (None, Ok(false)) => wanted.or(of_account).unwrap_or(self.client.default_namespace()),
            (None, _) => "",
        }
        .into()
    }

    pub fn live(&self, scope: &str) -> Result<Arc<Live>, Fault> {
        self.overviews.get_or_insert(scope.into(), || Live::start(&self.client, scope))
    }
}

async fn sees_all(client: &Client) -> Result<bool, Error> {
    let all = Resource::of::<Kustomization>().at("", "");
    tokio::time::timeout(2 * CHECK_INTERVAL, client.may("list", &all))
        .await
        .map_err(|_| Error::Timeout(2 * CHECK_INTERVAL))?
}
