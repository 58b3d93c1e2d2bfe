//! Bases and files that are given by URL.

use crate::support::{Folder, Server};

fn object(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}")
}

fn using(url: &str) -> Folder {
    Folder::new(&format!(
        "-- kustomization.yaml\nnamePrefix: p-\nbuildMetadata: [originAnnotations]\nresources: ['{url}']"
    ))
}

/// `org/repo`, in which the tag `v1` and the branch `main` differ.
fn repositories() -> Folder {
    let folder = Folder::new(&format!(
        "-- org/repo/base/kustomization.yaml\nresources: [a.yaml]\n-- org/repo/base/a.yaml\n{}\n\
         -- org/repo/escape/kustomization.yaml\nresources: [../../a.yaml]",
        object("old")
    ));
    let git = |arguments| {
        folder
            .run(
                "git",
                &format!(
                    "-C org/repo -c user.name=test -c user.email=test@example.test {arguments}"
                ),
            )
            .unwrap()
    };
    for arguments in ["init -b main", "add .", "commit -m old", "tag v1"] {
        git(arguments);
    }
    folder.write("org/repo/base/a.yaml", object("new"));
    git("commit -am new");
    folder
}

#[test]
fn a_remote_base_builds_as_in_kustomize() {
    let repositories = repositories();
    let server = Server::of_repositories(&repositories);
    let commit = repositories.run("git", "-C org/repo rev-parse v1").unwrap();
    let by_commit = format!("//base?ref={}", commit.trim());
    for (ending, name) in [
        ("//base", "p-new"),
        ("//base?ref=v1", "p-old"),
        ("/base?ref=main", "p-new"),
        ("/base", "p-new"),
        (&by_commit, "p-old"),
    ] {
        assert!(
            using(&format!("{}/org/repo{ending}", server.url))
                .builds_as_kustomize(".")
                .contains(name),
            "{ending}"
        );
    }
    let refusal = |ending: &str, flags: &str| {
        using(&format!("{}/org/repo{ending}", server.url)).holdfast(flags).unwrap_err()
    };
    assert!(refusal("//escape", ".").contains("leads outside the source"));
    assert!(refusal("//base?ref=gone", ".").contains("gone"));
    assert!(refusal("//base", ". --no-remote-bases").contains("--no-remote-bases"));
}

#[test]
fn a_remote_file_builds_as_in_kustomize_and_an_error_hides_its_credentials() {
    let files = Folder::new(&format!("-- a.yaml\n{0}\n-- deep/down/a\n{0}", object("a")));
    let server = Server::of_files(&files);
    for path in ["a.yaml", "deep/down/a"] {
        Folder::new(&format!("-- kustomization.yaml\nresources: ['{}/{path}']", server.url))
            .builds_as_kustomize(".");
    }
    let with_login = server.url.replace("//", "//me:hunter2@");
    let message =
        using(&format!("{with_login}/gone.yaml?token=hunter2")).holdfast(".").unwrap_err();
    assert!(
        message.contains("gone.yaml: the server answered 404") && !message.contains("hunter2"),
        "{message}"
    );
}
