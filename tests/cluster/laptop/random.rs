//! For random changes to the files and to the cluster, `diff` announces what `apply` then does.

use std::collections::BTreeMap;

use super::announced;
use crate::support::*;

const SEEDS: [u64; 2] = [1, 2];
const ROUNDS: usize = 8;
const NAMES: usize = 10;

fn live(t: &Scenario) -> BTreeMap<String, Value> {
    let all = t.api.list("ConfigMap", &t.ns).into_iter();
    let named = all.map(|one| (text(&one["metadata"]["name"]).to_owned(), one));
    named.filter(|(name, _)| name != "kube-root-ca.crt").collect()
}

fn random_manifest(t: &Scenario, name: &str, random: &mut fastrand::Rng) -> Value {
    let value = random.u8(..3).to_string();
    match random.u8(..8) {
        0 | 1 => t.immutable(name, &value),
        2 if !name.ends_with(['0', '1', '2', '3', '4']) => {
            annotated(t.config_map(name, &value), KEEP, "keep")
        }
        _ => t.config_map(name, &value),
    }
}

fn meddle(t: &Scenario, name: &str, random: &mut fastrand::Rng) {
    let object = t.object("ConfigMap", name);
    match (object.exists(), random.u8(..10)) {
        (false, 0..4) => drop(t.api.apply(&t.config_map(name, "by hand"))),
        (true, 0) => object.delete(),
        (true, 1) => object.annotate("added", "by hand"),
        (true, 2) => object.annotate(PAUSED, "true"),
        (true, 3..6) => object.annotate(PAUSED, Value::Null),
        _ => {}
    }
}

/// What happened between two listings, in the words of `diff`.
fn observed(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> Vec<String> {
    let content = |one: &Value| {
        let meta = &one["metadata"];
        json!([one["data"], one["immutable"], meta["labels"], meta["annotations"]])
    };
    let gone = before.keys().filter(|name| !after.contains_key(*name)).map(|name| ("prune", name));
    let written = after.iter().filter_map(|(name, now)| match before.get(name) {
        None => Some(("create", name)),
        Some(was) if was["metadata"]["uid"] != now["metadata"]["uid"] => Some(("recreate", name)),
        Some(was) if was["metadata"]["labels"].is_null() && content(was) != content(now) => {
            Some(("adopt", name))
        }
        Some(was) => (content(was) != content(now)).then_some(("update", name)),
    });
    let mut all: Vec<_> =
        gone.chain(written).map(|(action, name)| format!("{action} {name}")).collect();
    all.sort();
    all
}

#[test]
fn diff_announces_exactly_what_apply_then_does() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in SEEDS {
        let (t, mut random) = (Scenario::sharded(), fastrand::Rng::with_seed(seed));
        let mut files = BTreeMap::new();
        for round in 0..ROUNDS {
            for index in 0..NAMES {
                let name = format!("m{index}");
                match random.u8(..5) {
                    0 => drop(files.remove(&name)),
                    1 | 2 => {
                        drop(files.insert(name.clone(), random_manifest(&t, &name, &mut random)))
                    }
                    _ => {}
                }
                meddle(&t, &name, &mut random);
            }
            // Recreating a kept object takes its own marker.
            let forced = |one: &Value| {
                annotated(one.clone(), "kustomize.toolkit.fluxcd.io/force", "enabled")
            };
            t.repo.put("app/all.yaml", files.values().map(forced));

            let before = live(&t);
            let (mut said, _) = announced(&mut t.local("diff", &["--prune"]));
            let printed = t.local("apply", &["--prune"]).ok();
            kinds.extend(said.iter().filter_map(|line| Some(line.split_once(' ')?.0.to_owned())));
            for (action, done) in
                [("hold ", "held"), ("release ", "no longer managed"), ("skip ", "skipped")]
            {
                for line in said.extract_if(.., |line| line.starts_with(action)) {
                    let name = &line[action.len()..];
                    let is_told = printed.contains(&format!("{name} {done}"))
                        || printed.contains(&format!("{name}: it is paused"));
                    assert!(is_told, "seed {seed}, round {round}: {line}, but:\n{printed}");
                }
            }
            assert_eq!(
                said,
                observed(&before, &live(&t)),
                "seed {seed}, round {round}:\n{printed}"
            );
        }
    }
    assert_eq!(
        Vec::from_iter(kinds),
        ["adopt", "create", "hold", "prune", "recreate", "release", "skip", "update"]
    );
}
