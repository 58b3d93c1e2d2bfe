//! The same manifests under each, on a cluster each. What differs must be in the manual.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::workload::Workload;
use super::*;

/// Each value that there is to compare, by where it is.
type Facts = BTreeMap<String, String>;

/// Where the two may differ, as patterns. `docs/flux.md` has each.
const DOCUMENTED: [&str; 16] = [
    r"^object .*/managedFields/kustomize-controller/.*/f:(strategy|resources)$",
    r"^object .*/managedFields/helm-controller/.*/f:protocol$",
    r"^event \w+Repository/\S+ Normal (GitOperationSucceeded|ArtifactUpToDate)$",
    r"^event (Kustomization|HelmRelease)/\S+ Normal (Progressing|HelmChartCreated)$",
    r"^status \w+Repository/[^/]+/(url|artifact/(digest|path|size|url))$",
    r"^status .*/metadata/holdfast.dev/(author|subject)$",
    r"^status Kustomization/[^/]+/history/\d/(digest|totalReconciliations)$",
    r"^status HelmRelease/[^/]+/history/\d/(digest|apiVersion)$",
    r"^status HelmRelease/[^/]+/history/[1-9]/action$",
    r"^status HelmRelease/from-index/conditions/Drifted/",
    r"^status Kustomization/overlay/conditions/Healthy/message$",
    // Of those that fail.
    r"^status \w+/(no-branch|absent|broken|refused|unhealthy)/conditions/\w+/message$",
    r"^status \w+/(no-branch|absent|broken|refused|unhealthy|waiting)/observedGeneration$",
    r"^status \w+/(no-branch|waiting)/conditions/Reconciling/",
    r"^status Kustomization/absent/lastAttemptedRevision$",
    r"^status Kustomization/refused/inventory/",
];

/// What differs between any two runs.
const INCIDENTAL: &str = r"/(uid|resourceVersion|creationTimestamp|time|clusterIPs?|clusterIPs/0|last(Transition|Update)Time|(first|last)(Reconciled|Deployed)|lastReconciledDuration|lastHandledReconcileAt|lastAttemptedReleaseActionDuration|org.opencontainers.image.created)$";

fn add(facts: &mut Facts, place: String, value: &Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(key, field)| add(facts, format!("{place}/{key}"), field));
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let key = ["type", "manager", "id"].iter().find_map(|key| item[key].as_str());
                let key = key.map_or(index.to_string(), |key| {
                    format!("{key}{}", text(&item["subresource"]))
                });
                add(facts, format!("{place}/{key}"), item);
            }
        }
        leaf => drop(facts.insert(place, leaf.to_string())),
    }
}

/// Owners that cannot become Ready, each with the reason that Flux gives.
fn failing(t: &Scenario) -> Vec<Object> {
    let invalid = t.service("invalid", json!({"ports": [{"port": 0}]}));
    let unready =
        merged(t.workload("Deployment", "unready", json!({})), json!({"spec": {"replicas": 1}}));
    t.repo.write("broken/kustomization.yaml", "resources: [absent.yaml]\n");
    t.repo.put("refused/a.yaml", [invalid.clone()]).put("unhealthy/a.yaml", [unready]);
    t.source().wait_field("/status/artifact/revision", t.push());
    let owners = [
        (t.create("broken", json!({})), "BuildFailed"),
        (t.create("absent", json!({})), "ArtifactFailed"),
        (t.create("refused", json!({})), "ReconciliationFailed"),
        (t.create("unhealthy", json!({"wait": true, "timeout": "30s"})), "HealthCheckFailed"),
        (
            t.create("waiting", json!({"path": "./crds", "dependsOn": [{"name": "broken"}]})),
            "DependencyNotReady",
        ),
        (t.release("refused", objects([invalid])), "InstallFailed"),
        (
            t.source_of(
                "GitRepository",
                "no-branch",
                json!({"url": t.git.url("repo"), "ref": {"branch": "absent"}}),
            ),
            "GitOperationFailed",
        ),
    ];
    owners.iter().for_each(|(owner, reason)| drop(owner.wait_failed(reason)));
    t.object("HelmRelease", "refused").wait_stalled();
    owners.map(|(owner, _)| owner).into()
}

fn observe(t: &Scenario) -> Facts {
    let workload = Workload::create(t);
    workload.reconcile();
    workload.change(2);
    let mut facts = Facts::new();
    let name = |it: &Value| format!("{}/{}", text(&it["kind"]), text(&it["metadata"]["name"]));
    for object in workload.objects() {
        add(&mut facts, format!("object {}", name(&object)), &object);
    }
    let mut report = |object: &Object| {
        let live = object.get();
        add(&mut facts, format!("status {}", name(&live)), &live["status"]);
        let kinds = object
            .events()
            .into_iter()
            .map(|it| format!("{} {}", text(&it["type"]), text(&it["reason"])));
        facts.extend(kinds.map(|kind| (format!("event {} {kind}", name(&live)), "is sent".into())));
    };
    workload.sources.iter().chain(&workload.owners).for_each(&mut report);
    failing(t).iter().for_each(report);

    let incidental = Regex::new(INCIDENTAL).unwrap();
    // Each run pushes and packs anew. A chart's version has the start of its digest.
    let digests = workload.sources.iter().map(|source| {
        let revision = source.get()["status"]["artifact"]["revision"].take();
        let (start, rest) = text(&revision).rsplit(':').next().unwrap().split_at(12);
        format!("|{start}({rest})?")
    });
    let digests = String::from_iter(digests);
    let of_this_run =
        Regex::new(&format!(r"{}|sha1:[0-9a-f]{{40}}|127\.0\.0\.1:\d+{digests}", t.ns)).unwrap();
    let general = |text: &str| of_this_run.replace_all(text, "…").into_owned();
    let facts = facts.iter().filter(|(place, _)| !incidental.is_match(place));
    facts.map(|(place, value)| (general(place), general(value))).collect()
}

#[test]
fn objects_statuses_and_events_differ_only_as_the_manual_says() {
    let of_flux = {
        let t = Scenario::on(&Flux::cluster());
        let _flux = Flux::start(&t.cluster);
        observe(&t)
    };
    let t = Scenario::on(&Flux::cluster());
    let _holdfast = start_holdfast(&t.cluster);
    let ours = observe(&t);

    let documented = regex::RegexSet::new(DOCUMENTED).unwrap();
    let places = BTreeSet::from_iter(of_flux.keys().chain(ours.keys()));
    let differences = places.into_iter().filter(|it| of_flux.get(*it) != ours.get(*it));
    let shown = |facts: &Facts, place| facts.get(place).cloned().unwrap_or("none".into());
    let surprises =
        Vec::from_iter(differences.filter(|it| !documented.is_match(it)).map(|place| {
            format!("{place}: Flux {}; holdfast {}", shown(&of_flux, place), shown(&ours, place))
        }));
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}
