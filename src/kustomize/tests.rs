//! What the controller relies on. Equality with kustomize is tested in `tests/build`.

use super::*;
use crate::tree::{EntryKind, Memory};

const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: a}}";

struct Nothing;

impl Outside for Nothing {
    fn fetch(&self, _: &Remote) -> Result<Snapshot, String> {
        Err("no network".into())
    }

    fn render(&self, _: &Render) -> Result<Vec<u8>, String> {
        Err("no Helm".into())
    }

    fn decryptor(&self) -> Option<&dyn Decryptor> {
        None
    }
}

fn tree(files: &[(&str, &str)]) -> Memory {
    Memory::new(files.iter().map(|(path, text)| (path, text.to_string())))
}

fn at(path: &str, tree: &Memory) -> Outcome<Manifest> {
    build(
        tree,
        &Recipe { path: path.into(), ..Recipe::default() },
        &Nothing,
        &Budget::alone(DEFAULT_MEMORY_MIB),
        Ok,
    )
}

fn refusal(path: &str, tree: &Memory) -> String {
    at(path, tree).result.unwrap_err().to_string()
}

#[test]
fn nothing_to_build_is_told_apart_from_a_missing_path_and_a_truncated_file() {
    let tree = tree(&[
        ("plain/README", ""),
        ("none/kustomization.yaml", "resources: []"),
        ("cut/kustomization.yaml", ""),
    ]);
    for path in ["./plain", "/none/"] {
        assert_eq!(at(path, &tree).result.unwrap(), []);
    }
    assert!(at("./gone", &tree).result.unwrap_err().is_missing_path());
    assert!(!at("cut", &tree).result.unwrap_err().is_missing_path());
}

#[test]
fn inputs_hold_until_something_that_the_build_looked_at_changes() {
    let files = [
        ("app/a.yaml", POD),
        ("app/notes.txt", ""),
        ("app/base/kustomization.yaml", "resources: []"),
        ("other/a.yaml", POD),
    ];
    let inputs = at("app", &tree(&files)).inputs;
    assert!(!inputs.has_remote());
    for (path, holds) in [
        ("other/a.yaml", true),
        ("app/notes.txt", true),
        ("app/base/unused.yaml", true),
        ("app/a.yaml", false),
        ("app/new.yaml", false),
        ("app/kustomization.yaml", false),
        ("app/base/Kustomization", false),
    ] {
        let changed = tree(&[&files[..], &[(path, "changed")]].concat());
        assert_eq!(inputs.still_hold(&changed, &Nothing), holds, "{path}");
    }
}

#[test]
fn a_failure_holds_until_its_cause_is_mended() {
    let broken = [("kustomization.yaml", "resources: [deep/a.yaml]")];
    let inputs = at("", &tree(&broken)).inputs;
    assert!(inputs.still_hold(&tree(&broken), &Nothing));
    assert!(!inputs.still_hold(&tree(&[broken[0], ("deep/a.yaml", POD)]), &Nothing));
}

#[test]
fn no_path_or_symlink_leads_outside_the_source() {
    for location in ["../../a.yaml", "/a.yaml", "up/a.yaml", "absolute"] {
        let mut tree = tree(&[
            ("a.yaml", POD),
            ("app/kustomization.yaml", &format!("resources: [{location}]")),
        ]);
        tree.insert("app/up", EntryKind::Symlink, "../..".into());
        tree.insert("app/absolute", EntryKind::Symlink, "/a.yaml".into());
        assert_eq!(
            refusal("app", &tree),
            format!("app/kustomization.yaml:1: {location} leads outside the source")
        );
    }
    assert_eq!(refusal("..", &tree(&[])), ".. leads outside the source");
}

/// `count` kustomizations, each of which includes the next `width` times.
fn chain(count: usize, width: usize, last: &str) -> Memory {
    let link = |n: usize| format!("resources: [{}]", format!("../{},", n + 1).repeat(width));
    let links = (1..count).map(|n| (format!("{n}/kustomization.yaml"), link(n)));
    Memory::new(links.chain([(format!("{count}/kustomization.yaml"), last.to_owned())]))
}

#[test]
fn a_build_at_the_limits_fits_a_thread_of_two_mib() {
    let deep = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, a: {}'${{V}}'{}}}",
        "{a: ".repeat(199),
        "}".repeat(199)
    );
    let last = "resources: [a.yaml]\nimages: [{name: a}]\npatches: [{path: a.yaml}, {target: {}, patch: '- {op: copy, from: /a, path: /b}'}]";
    let mut tree = chain(64, 1, last);
    tree.insert("64/a.yaml", EntryKind::File, deep.into());
    let recipe = Recipe {
        path: "1".into(),
        substitution: Some(Substitution::default()),
        ..Recipe::default()
    };
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let built = thread
        .spawn(move || build(&tree, &recipe, &Nothing, &Budget::alone(64), Ok).result)
        .unwrap()
        .join()
        .unwrap();
    assert_eq!(built.unwrap().len(), 1);
    assert!(refusal("1", &chain(65, 1, "resources: []")).contains("64 nested kustomizations"));
}

#[test]
fn includes_that_multiply_are_refused() {
    assert!(refusal("1", &chain(40, 2, "resources: []")).contains("kustomizations in one build"));
}

#[test]
fn a_selector_matches_manifests_by_pattern_and_label() {
    let pod = at("", &tree(&[("a.yaml", POD)])).result.unwrap().remove(0);
    for (selector, expected) in [
        ("kind: P.*", true),
        ("kind: P", false),
        ("{name: a|b, labelSelector: '!x'}", true),
        ("labelSelector: x", false),
    ] {
        let selector: Selector = serde_json::from_value(
            crate::manifest::yaml::parse(selector.as_bytes()).unwrap().remove(0),
        )
        .unwrap();
        assert_eq!(selector.compile().unwrap().matches(&pod), expected, "{selector:?}");
    }
}
