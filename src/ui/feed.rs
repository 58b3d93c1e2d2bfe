//! One address for one viewer: rendered again whenever what it shows changes, for any number of tabs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::Stream;
use tokio::sync::{Notify, watch};

use super::layout::{Fault, Page};
use super::on_own_thread;
use super::pages::{self, Inputs};
use super::route::Route;
use super::viewer::Session;
use crate::cluster::{self, Filter, Resource, Task, WatchEvent};

const RENDER_LIMIT: Duration = Duration::from_secs(60);
/// So that a burst of changes is read once.
const SHORTEST_GAP: Duration = Duration::from_millis(200);
/// For what no watch reports, such as a log or another cluster.
const LONGEST_GAP: Duration = Duration::from_secs(10);
const GAP_IN_AN_OUTAGE: Duration = Duration::from_secs(2);
/// Shows whether the browser is still there, and keeps a proxy from closing the stream.
const KEEPALIVE: Duration = Duration::from_secs(5);
const MOST_WATCHES: usize = 24;

pub struct Feed {
    /// `None` until the first is rendered.
    page: watch::Receiver<Option<Arc<Page>>>,
    _task: Task,
}

impl Feed {
    pub fn start(session: Arc<Session>, route: Route) -> Self {
        let (sender, page) = watch::channel(None);
        Self { page, _task: Task::spawn(run(session, route, sender)) }
    }

    pub async fn current(&self) -> Arc<Page> {
        let first =
            self.page.clone().wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        first.unwrap_or_else(|| {
            Arc::new(Fault::from(anyhow::anyhow!("holdfast ui is stopping")).into())
        })
    }

    /// Server-sent events, each with the whole page. They end once the credentials are refused,
    /// so that the browser comes back with those it has by then.
    pub fn events(self: Arc<Self>) -> impl Stream<Item = String> + Send {
        let mut pages = self.page.clone();
        pages.mark_changed();
        futures::stream::unfold(Some((self, pages)), |state| async move {
            let (feed, mut pages) = state?;
            let page = match tokio::time::timeout(KEEPALIVE, pages.changed()).await {
                Ok(changed) => changed.ok().map(|()| pages.borrow_and_update().clone())?,
                Err(_) => None,
            };
            let Some(page) = page else { return Some((":\n\n".into(), Some((feed, pages)))) };
            let event = format!(
                "retry: 2000\ndata: {}\n\n",
                serde_json::Value::from(page.content().into_string())
            );
            Some((event, (page.status != http::StatusCode::UNAUTHORIZED).then_some((feed, pages))))
        })
    }
}

async fn run(session: Arc<Session>, route: Route, sender: watch::Sender<Option<Arc<Page>>>) {
    let (changed, mut access) = (Arc::new(Notify::new()), session.access.clone());
    let (mut watches, mut inputs) = (HashMap::new(), Inputs::default());
    let mut last_read: Option<Page> = None;
    loop {
        let (began, known) = (Instant::now(), access.borrow_and_update().clone());
        let (reader, wanted) = (session.clone(), route.clone());
        let read = on_own_thread(RENDER_LIMIT, move || async move {
            known?;
            Ok(pages::render(&reader, &wanted).await)
        });
        let read = read.await.and_then(|(page, new)| {
            inputs = new;
            page
        });
        let is_away = read.as_ref().is_err_and(Fault::is_outage);
        let page = match (read, &last_read) {
            (Ok(page), _) => last_read.insert(page).clone(),
            (Err(fault), Some(page)) if is_away => Page { outage: Some(fault), ..page.clone() },
            (Err(fault), _) => {
                last_read = None;
                fault.into()
            }
        };
        let page = Some(Arc::new(page.at(&session, &route)));
        sender.send_if_modified(|before| std::mem::replace(before, page) != *before);

        inputs.watches.truncate(MOST_WATCHES);
        watches.retain(|key, _| inputs.watches.contains(key));
        for key in &inputs.watches {
            watches.entry(key.clone()).or_insert_with(|| notify_of(&session, key, changed.clone()));
        }
        // A page that takes many requests leaves the server as long again for other work.
        let rest = if inputs.overview.is_some() { Duration::ZERO } else { began.elapsed() };
        tokio::time::sleep(SHORTEST_GAP.max(rest)).await;
        let of_overview = async {
            match &mut inputs.overview {
                Some((_, changes)) => drop(changes.changed().await),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = changed.notified() => {}
            () = of_overview => {}
            Ok(()) = access.changed() => {}
            () = tokio::time::sleep(if is_away { GAP_IN_AN_OUTAGE } else { LONGEST_GAP }) => {}
        }
    }
}

fn notify_of(
    session: &Session,
    (resource, filter): &(Resource, Filter),
    changed: Arc<Notify>,
) -> Task {
    cluster::watch(&session.client, resource, filter.clone().metadata(), move |event| {
        if let WatchEvent::Seen(_) | WatchEvent::Deleted(_) = event {
            changed.notify_one();
        }
    })
}
