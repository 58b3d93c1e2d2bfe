//! From Flux to holdfast and back, by the steps of the manual.

use std::collections::BTreeMap;

use super::workload::Workload;
use super::*;

/// The UID and the generation of each object, owner and source, and the revisions of the releases.
fn identities(t: &Scenario, workload: &Workload) -> BTreeMap<String, Value> {
    let own = workload.sources.iter().chain(&workload.owners).map(Object::get);
    let all = workload.objects().into_iter().chain(own).chain(t.api.list("HelmChart", &t.ns));
    let identity = |object: Value| {
        let meta = &object["metadata"];
        let name = format!("{}/{}", text(&object["kind"]), text(&meta["name"]));
        (name, json!([meta["uid"], meta["generation"], object["data"]]))
    };
    all.map(identity).chain([("records".into(), json!(t.records()))]).collect()
}

#[track_caller]
fn assert_unchanged(t: &Scenario, workload: &Workload, before: &BTreeMap<String, Value>) {
    let after = identities(t, workload);
    let differs = |name: &&String| before.get(*name) != after.get(*name);
    let changed = before.keys().chain(after.keys()).filter(differs);
    let changed = Vec::from_iter(changed.map(|it| (it, before.get(it), after.get(it))));
    assert!(changed.is_empty(), "{changed:#?}");
}

/// For each kind in the namespace: who has written to it, in order, with no name twice in a row.
fn writers(t: &Scenario) -> BTreeMap<String, Vec<&'static str>> {
    let mut writers = BTreeMap::<_, Vec<_>>::new();
    for request in t.cluster.audit(&format!("\"namespace\":\"{}\"", t.ns)) {
        let writer = match text(&request["user"]["username"]) {
            user if user.starts_with(Flux::USER) => "Flux",
            Holdfast::USER => "holdfast",
            _ => continue,
        };
        if !["get", "list", "watch"].contains(&text(&request["verb"]))
            && !text(&request["requestURI"]).contains("dryRun=")
        {
            let turns = writers.entry(text(&request["objectRef"]["resource"]).into()).or_default();
            turns.push(writer);
            turns.dedup();
        }
    }
    writers
}

#[test]
fn everything_goes_to_holdfast_and_back_unchanged_and_with_one_writer_at_a_time() {
    let t = Scenario::on(&Flux::cluster());
    let (flux, workload) = (Flux::start(&t.cluster), Workload::create(&t));
    workload.reconcile();

    let preview = t.cluster.holdfast().args(["migrate", "flux"]).ok();
    assert_eq!(preview.matches("changes nothing").count(), workload.owners.len(), "{preview}");
    let mut holdfast = start_holdfast(&t.cluster);
    eventually("holdfast to stand by", || {
        let log = holdfast.log();
        (log.matches("until its Lease is free").count() == 2).then_some(()).ok_or(log)
    });
    workload.change(2);
    assert!(writers(&t).values().all(|turns| turns == &["Flux"]), "{:?}", writers(&t));

    let before = identities(&t, &workload);
    scale_flux(&t.cluster, 0);
    flux.stop();
    workload.reconcile();
    assert_unchanged(&t, &workload, &before);
    workload.change(3);

    let before = identities(&t, &workload);
    holdfast.signal("TERM");
    holdfast.wait_exit();
    scale_flux(&t.cluster, 1);
    let _flux = Flux::start(&t.cluster);
    workload.reconcile();
    assert_unchanged(&t, &workload, &before);
    workload.change(4);

    assert_eq!(t.history("from-git"), ["superseded", "superseded", "superseded", "deployed"]);
    let writers = writers(&t);
    for kind in
        ["kustomizations", "helmreleases", "gitrepositories", "ocirepositories", "configmaps"]
    {
        assert_eq!(writers[kind], ["Flux", "holdfast", "Flux"], "{kind}");
    }
    assert!(writers.values().all(|turns| turns.len() <= 3), "{writers:?}");
}

#[test]
fn a_flux_that_starts_again_beside_holdfast_applies_nothing() {
    let t = Scenario::on(&Flux::cluster());
    let (flux, workload) = (Flux::start(&t.cluster), Workload::create(&t));
    workload.reconcile();
    let _holdfast = start_holdfast(&t.cluster);
    scale_flux(&t.cluster, 0);
    flux.stop();
    workload.change(2);

    scale_flux(&t.cluster, 1);
    let _flux = Flux::start(&t.cluster);
    // Its source-controller does get the sources back, and holdfast then downloads from it.
    t.source().wait("be source-controller's", |it| {
        text(&it["status"]["artifact"]["url"]).starts_with("http://127.0.0.1:")
    });
    let before = identities(&t, &workload);
    workload.reconcile();
    assert_unchanged(&t, &workload, &before);
    workload.change(3);
    let writers = writers(&t);
    for kind in ["kustomizations", "helmreleases", "configmaps", "secrets"] {
        assert_eq!(writers[kind], ["Flux", "holdfast"], "{kind}");
    }
}
