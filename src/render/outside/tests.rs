use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::*;
use crate::kustomize::{Budget, Outcome, Recipe, Substitution};
use crate::manifest::Manifest;
use crate::sops::tests::Fixture;

const LONG: Duration = Duration::from_secs(600);

fn world() -> World {
    World::new(std::env::temp_dir(), Allowed { helm: false, ..Allowed::ALL })
}

fn build(tree: &Memory, recipe: &Recipe, outside: &dyn Outside) -> Outcome<Manifest> {
    crate::kustomize::build(tree, recipe, outside, &Budget::alone(64), Ok)
}

fn including(url: &str) -> Memory {
    Memory::new([("kustomization.yaml", format!("resources: ['{url}']"))])
}

#[test]
fn a_remote_is_resolved_again_only_once_it_is_too_old() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tree = including(&format!("http://{}/a.yaml", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for (name, stream) in ["old", "old", "new"].into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream)
                .lines()
                .take_while(|line| !line.as_ref().unwrap().is_empty())
                .count();
            write!(
                stream,
                "HTTP/1.0 200 OK\r\n\r\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}}}"
            )
            .unwrap();
        }
    });
    let world = world();
    let outcome = build(&tree, &Recipe::default(), &world.view(LONG, LONG, None, SshLogin::None));
    assert_eq!(outcome.result.unwrap()[0].name(), "old");
    assert!(outcome.inputs.has_remote());
    let holds = |max_age| {
        outcome.inputs.still_hold(&tree, &world.view(max_age, LONG, None, SshLogin::None))
    };
    assert_eq!([LONG, LONG, Duration::ZERO, Duration::ZERO].map(holds), [true, true, true, false]);
}

#[test]
fn a_silent_server_fails_the_build_and_the_failure_is_not_kept() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (tree, world) =
        (including(&format!("http://{}/a.yaml", listener.local_addr().unwrap())), world());
    let view = world.view(LONG, Duration::from_millis(200), None, SshLogin::None);
    let outcome = build(&tree, &Recipe::default(), &view);
    assert!(outcome.result.unwrap_err().to_string().contains("timed out"));
    assert!(!outcome.inputs.still_hold(&tree, &view));
}

#[test]
fn no_url_reaches_the_local_file_system() {
    let outcome = build(
        &including("file:///tmp//base"),
        &Recipe::default(),
        &world().view(LONG, LONG, None, SshLogin::None),
    );
    assert!(outcome.result.unwrap_err().to_string().contains("file:///tmp"));
}

#[test]
fn secrets_are_decrypted_wherever_flux_decrypts_them() {
    let workshop = Fixture::new();
    let secret = |name: &str, rest: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\n{rest}\n")
    };
    let env = workshop.encrypt("a.env", "A=b\n");
    let kustomization = "namePrefix: p-\nsortOptions: {order: fifo}\nresources: [whole.yaml, holder.yaml, left.yaml]\n\
                         secretGenerator: [{name: made, envs: [a.env], files: [raw]}]";
    let left = secret(
        "left, labels: {kustomize.toolkit.fluxcd.io/decrypt: disabled}",
        "stringData: {a: b}",
    );
    let tree = Memory::new([
        ("kustomization.yaml", kustomization.into()),
        (
            "whole.yaml",
            workshop.encrypt("manifest.yaml", secret("whole", "stringData: {a: '${V}', b: ''}")),
        ),
        (
            "holder.yaml",
            secret("holder", &format!("data: {{a.env: {}}}", BASE64_STANDARD.encode(&env))).into(),
        ),
        ("left.yaml", workshop.encrypt("manifest.yaml", left)),
        ("raw", workshop.encrypt("raw", "c")),
        ("a.env", env),
    ]);
    let substitution = Some(Substitution {
        variables: [("V".into(), "1".into())].into(),
        strict: true,
        ..Substitution::default()
    });
    let (recipe, world) = (Recipe { substitution, ..Recipe::default() }, world());

    let keys = Arc::new(workshop.keys(&["one.agekey"]));
    let built =
        build(&tree, &recipe, &world.view(LONG, LONG, Some(keys), SshLogin::None)).result.unwrap();
    let [whole, holder, left, made] = [0, 1, 2, 3].map(|index| built[index].value());
    assert_eq!((&whole["stringData"], whole.get("sops")), (&json!({"a": "1", "b": ""}), None));
    assert_eq!(holder["data"], json!({"a.env": BASE64_STANDARD.encode("A=b\n")}));
    assert!(left["stringData"]["a"].as_str().unwrap().starts_with("ENC["));
    assert_eq!(made["data"], json!({"A": "Yg==", "raw": "Yw=="}));

    let refusal =
        build(&tree, &recipe, &world.view(LONG, LONG, None, SshLogin::None)).result.unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "whole.yaml:1: Secret/p-whole: it is encrypted with SOPS, and no decryption is configured"
    );
}
