//! The latest events of an object.

use std::cmp::Reverse;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::View;
use crate::cluster::Resource;
use crate::diagnosis::events_about;
use crate::manifest::text;

const MOST_EVENTS: usize = 12;

pub struct Event {
    pub time: Option<DateTime<Utc>>,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl View<'_> {
    /// Newest first.
    pub async fn events(&self, object: &Value) -> Vec<Event> {
        let filter = events_about(object);
        let mut found = self.or_warn(
            "Events",
            &filter.namespace,
            self.client.list(&Resource::EVENT, &filter).await,
        );
        let time = |it: &Value| -> Option<DateTime<Utc>> {
            text(&it["lastTimestamp"]).parse().or_else(|_| text(&it["eventTime"]).parse()).ok()
        };
        // A time has whole seconds, and versions order what happens within one.
        found.sort_by_cached_key(|it| {
            Reverse((time(it), text(&it["metadata"]["resourceVersion"]).parse::<u64>().ok()))
        });
        let event = |it: &Value| Event {
            time: time(it),
            is_warning: it["type"] == "Warning",
            reason: text(&it["reason"]).into(),
            message: text(&it["message"]).into(),
        };
        found.iter().take(MOST_EVENTS).map(event).collect()
    }
}
