//! Trees, one for each feature, on which the output is byte for byte that of kustomize.

use crate::support::{Folder, difference, each_case};

fn equal_to_kustomize(cases: &str) {
    each_case(cases, |_, folder| {
        let (ours, theirs) = (folder.holdfast("."), folder.kustomize("."));
        if ours.is_ok() && ours == theirs { Ok(()) } else { Err(difference(&theirs, &ours)) }
    });
}

#[test]
fn yaml_is_read_and_printed_as_by_kustomize() {
    equal_to_kustomize("yaml");
}

#[test]
fn patches_apply_as_in_kustomize() {
    equal_to_kustomize("patches");
}

#[test]
fn transformers_and_generators_work_as_in_kustomize() {
    equal_to_kustomize("transformers");
}

#[test]
fn files_saved_on_windows_build_as_the_clean_ones() {
    let files = [
        (
            "kustomization.yaml",
            "resources: [a.yml]\nconfigMapGenerator:\n- name: b\n  envs: [b.env]\npatches:\n- path: p.json\n",
        ),
        (
            "a.yml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    é\n    b\n",
        ),
        ("b.env", "A=1\nB=é\n"),
        (
            "p.json",
            "{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\t\"metadata\": {\"name\": \"a\"}, \"immutable\": true\n}\n",
        ),
    ];
    let saved = |encode: &dyn Fn(&str) -> Vec<u8>| {
        let folder = Folder::new("");
        files.iter().for_each(|(path, text)| folder.write(path, encode(text)));
        folder
    };
    let clean = saved(&|text| text.into()).builds_as_kustomize(".");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(saved(&|text| windows(text).into()).holdfast(".").unwrap(), clean);
    let utf16 = saved(&|text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect());
    assert_eq!(utf16.holdfast(".").unwrap(), clean);
}

#[test]
fn binary_and_long_files_hash_as_in_kustomize() {
    let folder = Folder::new(
        "-- kustomization.yaml\nconfigMapGenerator: [{name: a, files: [raw, text]}]\nsecretGenerator: [{name: a, files: [raw, text]}]",
    );
    folder.write("raw", (0..=255).collect::<Vec<u8>>());
    folder.write("text", "\u{feff}<a>&\r\n\t\u{1}\u{8}\u{c}\u{1b}🙂 \n");
    folder.builds_as_kustomize(".");
}

#[test]
fn a_generated_name_is_cut_and_digested_when_the_hook_is_finished() {
    let name = |tag: &str| {
        let files = format!(
            "-- kustomization.yaml
resources: [a.yaml]
namePrefix: {}
images: [{{name: i, newTag: '{tag}'}}]
-- a.yaml
apiVersion: v1
kind: Pod
metadata: {{generateName: seed-, annotations: {{helm.sh/hook: pre-install}}}}
spec: {{containers: [{{name: a, image: i}}]}}",
            "p".repeat(55)
        );
        let built = crate::support::Folder::new(&files).holdfast(".").unwrap();
        built.lines().find_map(|line| line.strip_prefix("  name: ")).unwrap().to_owned()
    };
    assert!(name("1").len() == 63 && name("1").contains("psee"), "{}", name("1"));
    assert!(name("1") == name("1") && name("1") != name("2"));
}
