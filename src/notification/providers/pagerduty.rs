//! The Events API: an incident for each failing object, and a change event for all else.
//! The channel is the routing key.

use serde_json::{Value, json};

use super::{Format, Need, Request, is_news};
use crate::api::{Conditions, shorten};
use crate::cluster::events::{Recorded, timestamp};
use crate::notification::target::below;
use crate::notification::{Message, Phase, Target};

pub const FORMAT: Format = Format {
    default_address: Some("https://events.pagerduty.com"),
    needs: &[Need::Channel],
    takes: |it| {
        it.phase != Phase::Lasts
            && !it.is_commit_status()
            && it.recorded.event.reason != Conditions::PROGRESSING
    },
    summarizes: is_news,
    ..Format::chat("pagerduty", |target, all| {
        Ok(all.iter().flat_map(|it| requests(target, it)).collect())
    })
};

fn requests(target: &Target, message: &Message) -> Vec<Request> {
    let (Recorded { resource, meta, event, time, .. }, mut server) =
        (&*message.recorded, target.url(&[]));
    server.set_path("");
    let post = |path: &[&str], mut body: Value| {
        body["routing_key"] = target.channel().into();
        Request::post(below(&server, path), body)
    };
    let resolve = |key: &String| {
        post(&["v2", "enqueue"], json!({"event_action": "resolve", "dedup_key": key}))
    };
    let mut payload = json!({
        "summary": shorten(&format!("{}: {}", event.reason, message.title()), 1024),
        "source": format!("Flux {}", message.controller()), "timestamp": timestamp(*time),
        "custom_details": {"message": event.message, "metadata": message.as_event()["metadata"]},
    });
    match message.phase {
        Phase::Ends => {
            let own = (!message.is_failing).then_some(&meta.uid);
            own.into_iter().chain(&message.group).map(resolve).collect()
        }
        _ if message.is_error() => {
            json_patch::merge(
                &mut payload,
                &json!({"severity": "error", "component": meta.name, "group": resource.kind}),
            );
            let key = message
                .group
                .as_ref()
                .filter(|_| message.phase == Phase::Begins)
                .unwrap_or(&meta.uid);
            vec![post(
                &["v2", "enqueue"],
                json!({"event_action": "trigger", "dedup_key": key, "payload": payload}),
            )]
        }
        // An earlier process may have opened an incident.
        phase => {
            let stale = (phase == Phase::Once && !message.is_failing && message.objects.is_none())
                .then(|| resolve(&meta.uid));
            stale
                .into_iter()
                .chain([post(&["v2", "change", "enqueue"], json!({"payload": payload}))])
                .collect()
        }
    }
}
