use chrono::TimeDelta;
use serde_json::{Value, json};

use super::*;
use crate::helm::record::{Record, Stamp};
use crate::manifest::Meta;

const HOUR: Duration = Duration::from_secs(3600);

/// A revision is its status, then for one of ours its action, then `old` for other inputs.
fn revision(number: usize, words: &str) -> Revision {
    let words = Vec::from_iter(words.split(' '));
    let version = if words.contains(&"old") { "0.9.0" } else { "1.0.0" };
    let record: Record = serde_json::from_value(json!({
        "version": number + 1, "info": {"status": words[0]},
        "chart": {"metadata": {"name": "web", "version": version}},
    }))
    .unwrap();
    let action = words.iter().find_map(|it| serde_json::from_value(json!(it)).ok());
    let stamp =
        action.map(|action| Stamp { action, inputs: Some(version.into()), is_applied: false });
    Revision { stamp, ..Revision::of(&record, &Meta::default(), DateTime::UNIX_EPOCH) }
}

/// `earlier` is how often an upgrade had failed before the latest revision.
fn with_facts<T>(
    history: &[&str],
    mut spec: Value,
    earlier: i64,
    look: impl FnOnce(Facts) -> T,
) -> T {
    spec["interval"] = "1h".into();
    let revisions = Vec::from_iter(history.iter().enumerate().map(|(at, it)| revision(at, it)));
    let wanted = Wanted {
        chart_name: "web".into(),
        chart_version: "1.0.0".into(),
        own_version: "1.0.0".into(),
        chart_digest: None,
        config_digest: Digest::of(""),
        post_renderers_digest: None,
        common_metadata_digest: None,
        namespace: String::new(),
        inputs: "1.0.0".into(),
    };
    let status = helm_release::Status {
        last_attempted_generation: Some(1),
        last_attempted_revision: Some("1.0.0".into()),
        last_attempted_config_digest: Some(wanted.config_digest.to_string()),
        last_attempted_release_action: Some(ReleaseAction::Upgrade),
        upgrade_failures: Some(earlier),
        ..Default::default()
    };
    look(Facts {
        spec: &serde_json::from_value(spec).unwrap(),
        status: &status,
        generation: 1,
        delays: Delays { timeout: 2 * HOUR, ..Delays::default() },
        wanted: &wanted,
        revisions: &revisions,
        is_forced: false,
        is_reset: false,
        is_gate_closed: false,
        pinned: None,
        failed_at: None,
        now: DateTime::UNIX_EPOCH + TimeDelta::hours(1),
    })
}

#[test]
fn the_next_step_follows_from_the_records() {
    use Then::{After, Nothing, RetriesExceeded};
    let (install, upgrade) = (Step::Release(Action::Install), Step::Release(Action::Upgrade));
    let retries = |action: &str| json!({action: {"remediation": {"retries": 1}}});
    let (none, good) = (json!({}), "deployed install old");
    let cases: [(&[&str], Value, i64, Step, Then); 20] = [
        (&[], none.clone(), 0, install, Nothing),
        (&["uninstalled"], none.clone(), 0, install, Nothing),
        (&["deployed"], none.clone(), 0, Step::Keep, Nothing),
        (&["deployed old"], none.clone(), 0, upgrade, Nothing),
        (&["failed"], none.clone(), 0, upgrade, Nothing),
        (&["superseded install"], retries("install"), 0, upgrade, Nothing),
        (
            &["deployed install", "failed upgrade", "failed rollback"],
            retries("upgrade"),
            1,
            upgrade,
            Nothing,
        ),
        (
            &["deployed install", "failed upgrade", "failed rollback"],
            retries("upgrade"),
            2,
            Step::Resume,
            RetriesExceeded,
        ),
        (
            &[good, "failed upgrade", "failed rollback old"],
            json!({"rollback": {"cleanupOnFail": true}}),
            1,
            Step::CleanUp(2),
            RetriesExceeded,
        ),
        (&["pending-install install"], none.clone(), 0, Step::Resume, Nothing),
        (&["pending-install install old"], none.clone(), 0, Step::Abandon, Nothing),
        (&["deployed", "pending-upgrade"], none.clone(), 0, Step::Wait, After(HOUR)),
        (&["failed install"], none.clone(), 0, Step::Resume, RetriesExceeded),
        (&["failed install"], retries("install"), 0, Step::Uninstall, Nothing),
        (&[good, "failed upgrade"], none.clone(), 0, Step::Resume, RetriesExceeded),
        (&[good, "failed upgrade"], retries("upgrade"), 0, Step::Rollback(1), Nothing),
        (
            &[good, "failed upgrade"],
            json!({"upgrade": {"cleanupOnFail": true}}),
            0,
            Step::CleanUp(1),
            RetriesExceeded,
        ),
        (
            &["failed upgrade", "pending-rollback rollback old"],
            none.clone(),
            1,
            Step::Resume,
            Nothing,
        ),
        (&["failed upgrade", "deployed rollback old"], retries("upgrade"), 1, upgrade, Nothing),
        (
            &["failed upgrade", "deployed rollback old"],
            retries("upgrade"),
            2,
            Step::Keep,
            RetriesExceeded,
        ),
    ];
    for (history, spec, earlier, step, then) in cases {
        let decided = with_facts(history, spec.clone(), earlier, |facts| decide(&facts));
        assert_eq!(decided, Decision { step, then }, "{history:?} {spec} {earlier}");
    }
}

#[test]
fn no_history_is_stuck_or_loses_its_way_back() {
    let statuses = "deployed superseded failed uninstalled uninstalling pending-upgrade pending-rollback unknown";
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let spec = json!({"maxHistory": random.u8(..4), "upgrade": {"remediation": {"retries": random.i8(-1..2)}}});
        let (earlier, length) = (random.i64(0..3), random.usize(..7));
        let mut one_of =
            |words: &'static str| random.choice(Vec::from_iter(words.split(' '))).unwrap();
        let history = Vec::from_iter((0..length).map(|_| {
            [statuses, "install upgrade rollback foreign", "old new"].map(&mut one_of).join(" ")
        }));
        println!("{history:?} {spec} {earlier}");
        with_facts(&Vec::from_iter(history.iter().map(String::as_str)), spec, earlier, |facts| {
            let Decision { step, then } = decide(&facts);
            assert!(step != Step::Wait || then != Then::Nothing, "it waits for nothing");
            let is_pending = facts.installed().is_some_and(|it| it.status.is_pending());
            assert!(!is_pending || matches!(step, Step::Resume | Step::Abandon | Step::Wait));
            let mut needed = vec![facts.revisions.len() as u64];
            needed.extend(facts.last_good().map(|it| it.number));
            assert!(facts.surplus().iter().all(|it| !needed.contains(it)));

            let closed = decide(&Facts { is_gate_closed: true, ..facts }).step;
            assert!(!matches!(closed, Step::Release(_)));
            let forced = decide(&Facts { is_forced: true, ..facts }).step;
            assert!(is_pending || matches!(forced, Step::Release(_)));
        });
    }
}

#[test]
fn what_helm_controller_left_in_the_status_causes_no_upgrade() {
    with_facts(&["deployed"], json!({}), 0, |facts| {
        let wanted = &Wanted { chart_digest: Some("sha256:1".into()), ..facts.wanted.clone() };
        let empty_list = Digest::of("[]\n").to_string();
        for (told, is_wanted) in
            [("sha256:1", true), ("latest@sha256:1", true), ("latest@sha256:2", false)]
        {
            let (time, digest) = (DateTime::<Utc>::UNIX_EPOCH, "sha256:0");
            let history = json!([{
                "name": "web", "namespace": "", "version": 1, "status": "deployed", "ociDigest": told,
                "chartName": "web", "chartVersion": "1.0.0", "digest": digest, "configDigest": digest,
                "firstDeployed": time, "lastDeployed": time,
            }]);
            let status = json!({"history": history, "observedPostRenderersDigest": empty_list});
            let status = &serde_json::from_value(status).unwrap();
            assert_eq!(
                Facts { wanted, status, ..facts }.is_wanted(&facts.revisions[0]),
                is_wanted,
                "{told}"
            );
        }
    });
}
