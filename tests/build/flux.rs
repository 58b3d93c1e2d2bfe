//! What a Flux Kustomization adds, against `flux build kustomization`.

use crate::support::{Folder, Printed, difference, each_case};

const HEAD: &str = "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: app, namespace: flux-system}
spec:
  interval: 1m
  prune: true
  sourceRef: {kind: GitRepository, name: app}
";

/// Builds `app/` for a Kustomization with the fields in the file `spec`.
fn build(folder: &Folder, flags: &str) -> Printed {
    let spec = std::fs::read_to_string(folder.path().join("spec")).unwrap_or_default();
    folder.write(
        "sync.yaml",
        HEAD.to_owned() + &spec.lines().map(|line| format!("  {line}\n")).collect::<String>(),
    );
    folder.holdfast(&format!("app --kustomization-file sync.yaml {flags}"))
}

/// The objects in one order, without the labels that say which Kustomization applies them.
fn comparable(printed: String) -> String {
    let owner = regex::Regex::new(r"(?m)^    kustomize.toolkit.fluxcd.io/name.*\n").unwrap();
    let bare = regex::Regex::new(r"(?m)^  labels:\n(  \w)").unwrap();
    let text = bare.replace_all(&owner.replace_all(&printed, ""), "$1").into_owned();
    let mut objects: Vec<_> = text.split("---\n").filter(|object| !object.is_empty()).collect();
    objects.sort();
    objects.join("---\n")
}

#[test]
fn a_kustomization_builds_as_under_flux() {
    each_case("flux", |_, folder| {
        let ours = build(folder, "--strict-substitutions=false").map(comparable);
        let theirs = folder
            .run(
                "flux",
                "build kustomization app --path app --kustomization-file sync.yaml --dry-run",
            )
            .map(comparable);
        if ours.is_ok() && ours == theirs { Ok(()) } else { Err(difference(&theirs, &ours)) }
    });
}

#[test]
fn a_number_stays_a_string_where_only_a_string_can_stand() {
    let folder = Folder::new(
        r#"-- spec
postBuild: {substitute: {N: "3", B: "true", E: ""}}
-- app/a.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {n: "${N}"}}, data: {b: "${B}", e: "${E}"}}
---
apiVersion: v1
kind: Pod
metadata: {name: a, annotations: {n: "${N}"}}
spec:
  priority: "${N}"
  hostPID: "${B}"
  containers: [{args: ["${N}"], command: ["${B}"], env: [{name: N, value: "${N}"}]}]"#
            .replace("{N: ", "{'N': ")
            .as_str(),
    );
    let built = build(&folder, "").unwrap();
    assert_eq!(
        (built.matches(r#""3""#).count(), built.matches(r#""true""#).count()),
        (4, 2),
        "{built}"
    );
    assert!(
        ["e: \"\"\n", "priority: 3\n", "hostPID: true\n"].iter().all(|line| built.contains(line)),
        "{built}"
    );
}

#[test]
fn an_unset_variable_is_an_error_that_names_its_place() {
    let folder = Folder::new(
        "-- .git/HEAD\n-- spec\npostBuild: {substitute: {A: hunter2}}\n-- app/a.yaml\n{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {b: '${A}${B}'}}",
    );
    assert_eq!(
        build(&folder, "").unwrap_err(),
        "error: app/a.yaml:1: Secret/a: stringData.b: the variable B is not set\n"
    );
}

#[test]
fn ignored_files_are_left_out() {
    let object =
        |name: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let folder = Folder::new(&format!(
        "-- app/a.yaml\n{}\n-- app/.sops.yaml\ncreation_rules: []",
        object("a")
    ));
    let alone = build(&folder, "").unwrap();
    folder.write("app/b.yaml", object("b"));
    folder.write(".sourceignore", "/app/b.yaml\n.sops.yaml\n");
    assert_eq!(build(&folder, "").unwrap(), alone);
}
