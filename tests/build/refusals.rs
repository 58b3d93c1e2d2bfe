//! Bad input: each case's sentence is the message that it must give.

use crate::support::{Folder, each_case};

#[test]
fn what_kustomize_refuses_is_refused_with_its_place_and_no_secret() {
    each_case("refusals", |expected, folder| match (folder.holdfast("."), folder.kustomize(".")) {
        (Err(message), Err(_))
            if message.trim() == format!("error: {expected}") && !message.contains("hunter2") =>
        {
            Ok(())
        }
        (ours, theirs) => Err(format!("holdfast: {ours:?}\nkustomize: {theirs:?}")),
    });
}

const OBJECT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

#[track_caller]
fn assert_refused(folder: &Folder, expected: &str) {
    let message = folder.holdfast(".").unwrap_err();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let folder = Folder::new("");
    std::fs::File::create(folder.path().join("big.yaml")).unwrap().set_len((64 << 20) + 1).unwrap();
    assert_refused(&folder, "big.yaml: the limit of 64 MiB in one file is exceeded");
}

#[test]
fn a_patch_that_nests_an_object_without_end_is_refused() {
    let deep = format!("{}1{}", "{a: ".repeat(150), "}".repeat(150));
    let patch = format!("[{{op: copy, from: /a, path: {}}}]", "/a".repeat(150));
    let files = format!(
        "-- a.yaml\n{OBJECT}a: {deep}\n-- kustomization.yaml\nresources: [a.yaml]\npatches: [{{target: {{}}, patch: '{patch}'}}]"
    );
    assert_refused(&Folder::new(&files), "nested more than 200 deep");
}

#[test]
fn symlinks_that_loop_are_refused() {
    assert_refused(&Folder::new("-- a.yaml -> b.yaml\n-- b.yaml -> a.yaml"), "40 symlinks");
}

#[test]
fn a_no_break_space_is_named() {
    for spoilt in ["kind: ", "metadata: ", "name: "] {
        let text = OBJECT.replace(spoilt, &spoilt.replace(' ', "\u{a0}"));
        assert_refused(&Folder::new(&format!("-- a.yaml\n{text}")), "no-break space (U+00A0)");
    }
}
