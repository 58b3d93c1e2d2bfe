use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::{Value, json};

use super::*;
use crate::api::{Kind, Kustomization, Object, Plan};
use crate::cluster::events::{Details, Event, Recorded, Severity};

const READY: Health =
    Health { is_ready: true, holds_deletions: false, has_drift: false, is_rolled_back: false };

fn object<K: Kind>(name: &str, mut rest: Value) -> Arc<Object<K>> {
    json_patch::merge(
        &mut rest,
        &json!({"metadata": {"name": name, "namespace": "a", "uid": name}}),
    );
    Arc::new(Object::decode(&rest).unwrap())
}

/// A reason that ends in `Succeeded` is no warning.
fn event(name: &str, reason: &'static str, revision: &str) -> Recorded {
    let severity = if reason.ends_with("Succeeded") { Severity::Normal } else { Severity::Warning };
    let event = Event {
        severity,
        reason,
        message: format!("a/{name} is down"),
        revision: Some(revision.into()),
    };
    let labelled = json!({"metadata": {"labels": {"tier": "prod"}}});
    Recorded::new(&object::<Kustomization>(name, labelled), &event, &Details::default())
}

fn phases(messages: Vec<Message>) -> Vec<Phase> {
    messages.iter().map(|it| it.phase).collect()
}

#[test]
fn an_alert_matches_as_in_flux() {
    let failure = event("web", "BuildFailed", "1");
    let source = |more: Value| {
        let mut source = json!({"kind": "Kustomization", "name": "*"});
        json_patch::merge(&mut source, &more);
        json!({"eventSources": [source]})
    };
    for (more, is_wanted) in [
        (json!({}), true),
        (json!({"eventSeverity": "error"}), true),
        (json!({"suspend": true}), false),
        (source(json!({"name": "web"})), true),
        (source(json!({"name": "other"})), false),
        (source(json!({"kind": "HelmRelease"})), false),
        (source(json!({"namespace": "b"})), false),
        (source(json!({"matchLabels": {"tier": "prod"}})), true),
        (source(json!({"name": "web", "matchLabels": {"tier": "dev"}})), false),
        (json!({"inclusionList": ["up", "is d"]}), true),
        (json!({"inclusionList": ["^is"]}), false),
        (json!({"inclusionList": ["down"], "exclusionList": ["web"]}), false),
    ] {
        let mut spec = source(json!({}));
        spec["providerRef"] = json!({"name": "chat"});
        json_patch::merge(&mut spec, &more);
        let matcher = Matcher::new(&object("alert", json!({"spec": spec})), false).unwrap();
        assert_eq!(matcher.matches(&failure), is_wanted, "{more}");
    }
}

#[test]
fn a_plan_is_heard_through_its_kustomization_and_metadata_has_fluxs_order() {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "nodes", "kustomize.toolkit.fluxcd.io/namespace": "a"});
    let annotations = ["own", "env", "token", "revision"]
        .map(|key| (format!("event.toolkit.fluxcd.io/{key}"), "object"));
    let plan = object::<Plan>(
        "k3s",
        json!({"metadata": {"labels": labels, "annotations": Value::from_iter(annotations)}}),
    );
    let recorded = Recorded::new(&plan, &event("", "JobFailed", "1").event, &Details::default());
    let spec = json!({
        "providerRef": {"name": "chat"}, "eventSources": [{"kind": "Kustomization", "name": "nodes"}],
        "eventMetadata": {"env": "alert", "summary": "weak", "revision": "alert"}, "summary": "strong",
    });
    let matcher = Matcher::new(&object("alert", json!({"spec": spec})), true).unwrap();
    let (_, message) = Audience::default()
        .address(&Message::new(Arc::new(recorded), Phase::Begins), [&matcher])
        .remove(0);
    assert_eq!(
        json!(message.metadata()),
        json!({"own": "object", "env": "alert", "summary": "strong", "revision": "1"})
    );
}

#[test]
fn a_failure_is_told_once_for_each_revision_and_so_is_its_end() {
    use Phase::*;
    let mut failures = Failures::default();
    let repeat = |it| Recorded { is_repeat: true, ..it };
    for (event, expected) in [
        (repeat(event("web", "BuildFailed", "1")), &[Lasts][..]),
        (event("web", "BuildFailed", "1"), &[]),
        (event("web", "BuildFailed", "2"), &[Ends, Begins]),
        (event("web", "PruneHeld", "2"), &[Begins]),
        (event("web", "ReconciliationSucceeded", "3"), &[Recovered, Ends]),
        (event("web", "ReconciliationSucceeded", "3"), &[]),
        (event("web", "AppliedWithWarnings", "4"), &[Once]),
        (event("gone", "BuildFailed", "1"), &[Begins]),
    ] {
        let what = event.event.clone();
        assert_eq!(phases(failures.take(event)), expected, "{what:?}");
    }
    let mut check =
        |web| phases(failures.check(|_, key| (key.name == "web").then_some(web), Utc::now()));
    let holding = Health { holds_deletions: true, ..READY };
    assert_eq!(
        [holding, holding, READY, READY].map(&mut check),
        [vec![], vec![Ends], vec![], vec![Recovered, Ends]]
    );
    assert!(failures.lasting().is_empty());
}

#[test]
fn a_storm_becomes_a_few_messages_that_leave_no_object_out() {
    for seed in 0..10 {
        let (mut random, mut outbox, mut now) =
            (fastrand::Rng::with_seed(seed), Outbox::default(), Instant::now());
        let (slack, mut sent) = (Format::named("slack").unwrap(), Vec::new());
        for index in 0..1000 {
            let failure = Arc::new(event(&format!("app-{index}"), "ArtifactFailed", "1"));
            outbox.push(Message::new(failure, Phase::Begins), slack, now);
            now += Duration::from_millis(random.u64(..=seed * 10));
            sent.extend(outbox.pop(1, now));
        }
        sent.extend(outbox.pop(usize::MAX, now + Duration::from_secs(300)));
        assert!(sent.len() <= 8 && outbox.due().is_none(), "{seed}: {}", sent.len());
        assert_eq!(sent.iter().map(|it| it.objects.unwrap_or(1)).sum::<usize>(), 1000, "{seed}");
        assert_eq!(sent[3].text(2000).matches("is down").count(), 1, "{}", sent[3].text(2000));
    }
}

#[test]
fn an_incident_of_many_ends_with_the_last_of_them() {
    let (mut outbox, mut failures, now) = (Outbox::default(), Failures::default(), Instant::now());
    let mut groups_after = |reason, names: std::ops::Range<u8>| {
        let messages = names.flat_map(|it| failures.take(event(&it.to_string(), reason, "1")));
        messages.for_each(|it| outbox.push(it, Format::named("pagerduty").unwrap(), now));
        let sent = outbox.pop(usize::MAX, now + Duration::from_secs(3600));
        Vec::from_iter(
            sent.into_iter().filter(|it| it.phase != Phase::Recovered).filter_map(|it| it.group),
        )
    };
    let opened = groups_after("BuildFailed", 0..10);
    assert_eq!((opened.len(), groups_after("Succeeded", 0..9)), (1, vec![]));
    assert_eq!(groups_after("Succeeded", 9..10), opened);
}

#[test]
fn a_full_queue_drops_its_oldest_and_counts_them() {
    let (mut outbox, now) = (Outbox::default(), Instant::now());
    for index in 0..2003 {
        let failure = Arc::new(event(&index.to_string(), "BuildFailed", "1"));
        outbox.push(Message::new(failure, Phase::Begins), Format::named("github").unwrap(), now);
    }
    assert_eq!((outbox.pop(1, now)[0].title(), outbox.dropped), ("kustomization/3.a".into(), 3));
}

#[test]
fn each_alert_hears_once_of_a_failure_that_it_wants_and_then_of_its_end() {
    use Phase::*;
    let alert = |name, excluded: &[&str]| {
        let sources = json!([{"kind": "Kustomization", "name": "*"}]);
        let spec = json!({"providerRef": {"name": "p"}, "eventSources": sources, "eventSeverity": "error", "exclusionList": excluded});
        Matcher::new(&object(name, json!({"spec": spec})), false).unwrap()
    };
    let all = [alert("old", &[]), alert("new", &[]), alert("picky", &["down"])];
    let (mut failures, mut audience) = (Failures::default(), Audience::new(["old".into()]));
    let mut heard = |event| {
        let addressed =
            Vec::from_iter(failures.take(event).iter().flat_map(|it| audience.address(it, &all)));
        all.each_ref().map(|alert| {
            let own = addressed.iter().filter(|(to, _)| std::ptr::eq(*to, alert));
            Vec::from_iter(own.map(|(_, it)| (it.phase, it.is_failing)))
        })
    };
    let (begins, lasts) = (vec![(Begins, true)], vec![(Lasts, true)]);
    let first = Recorded { is_repeat: true, ..event("web", "BuildFailed", "1") };
    assert_eq!(heard(first), [lasts.clone(), begins.clone(), vec![]]);
    let mut reworded = event("web", "BuildFailed", "1");
    reworded.event.message = "it is refused".into();
    assert_eq!(heard(reworded), [lasts.clone(), lasts, begins.clone()]);
    assert_eq!(heard(event("web", "Drifted", "1")), [begins.clone(), begins, vec![]]);
    let end = |has_drift| vec![(Recovered, true), (Ends, has_drift)];
    assert_eq!(heard(event("web", "Succeeded", "2")), [end(true), end(true), end(false)]);
}

#[test]
fn old_news_of_an_object_does_not_follow_the_new() {
    let (mut outbox, now) = (Outbox::default(), Instant::now());
    let successes = ["1", "2", "3", "4"].map(|name| (event(name, "Succeeded", "1"), Phase::Once));
    for (event, phase) in
        successes.into_iter().chain([(event("4", "BuildFailed", "2"), Phase::Begins)])
    {
        outbox.push(Message::new(Arc::new(event), phase), Format::named("slack").unwrap(), now);
    }
    assert!(outbox.pop(usize::MAX, now + Duration::from_secs(3600)).last().unwrap().is_error());
}

#[test]
fn a_failure_after_a_long_wait_says_what_its_revision_changed() {
    let (mut failures, mut applied) = (Failures::default(), event("web", "Progressing", "1"));
    (applied.event.severity, applied.details.changes) =
        (Severity::Normal, "Job/a/b created".into());
    failures.take(applied);
    failures.check(|_, _| Some(READY), Utc::now() + chrono::TimeDelta::minutes(30));
    let mut says = |revision| {
        failures.take(event("web", "HealthCheckFailed", revision)).pop().unwrap().text(2000)
    };
    assert_eq!(
        [says("1"), says("2")],
        ["a/web is down\n\nChanged:\nJob/a/b created", "a/web is down"]
    );
}
