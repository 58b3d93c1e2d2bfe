use std::path::{Path, PathBuf};

use super::{REVISION, secret, source, wait_ready_at};
use crate::support::*;

/// A keyring of GnuPG's, whose agent ends with it.
struct Gpg(PathBuf);

impl Gpg {
    fn run(&self, line: &str) -> String {
        let mut gpg = tool("gpg");
        gpg.env("GNUPGHOME", &self.0).args(["--batch", "--armor", "--passphrase", ""]);
        gpg.args(line.split(' ')).ok()
    }

    /// Makes a key, and returns its fingerprint.
    fn key(&self, name: &str, options: &str, rest: &str) -> String {
        self.run(&format!("{options} --quick-generate-key {name} {rest}"));
        let listing = self.run(&format!("--with-colons --list-keys ={name}"));
        listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':').into()
    }

    /// Has git sign with this keyring, and with `options`.
    fn serve(&self, repo: &Repo, options: &str) {
        let program = self.0.join("sign");
        let script =
            format!("#!/bin/sh\nexec gpg --homedir {} {options} \"$@\"\n", self.0.display());
        // A shell writes it: a file that this process has open cannot be run by its children.
        tool("sh")
            .args(["-c", r#"printf %s "$1" >"$0" && chmod +x "$0""#])
            .arg(&program)
            .arg(script)
            .ok();
        repo.git(&["config", "gpg.program", program.to_str().unwrap()]);
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        tool("gpgconf").env("GNUPGHOME", &self.0).args(["--kill", "gpg-agent"]).run();
    }
}

fn head(repo: &Repo) -> String {
    repo.git(&["rev-parse", "HEAD"])
}

fn signed_commit(repo: &Repo, key: &str) -> String {
    repo.git(&["commit", "--allow-empty", "--message=Signed", &format!("--gpg-sign={key}")]);
    format!("master@sha1:{}", head(repo))
}

/// Replaces the head by a commit with its signature and another message.
fn alter_head(repo: &Repo) {
    let altered = repo.git(&["cat-file", "commit", "HEAD"]).replace("Signed", "Altered");
    repo.write(".git/altered", altered + "\n");
    repo.git(&["reset", &repo.git(&["hash-object", "-w", "-t", "commit", ".git/altered"])]);
}

#[track_caller]
fn assert_refused(source: &Object, cause: &str, last_good: &str) {
    source.request_reconcile();
    let failed = source.wait_error(&[cause]);
    assert_eq!(condition(&failed, "SourceVerified")["status"], "False");
    assert_eq!(failed.pointer(REVISION).unwrap(), last_good);
}

#[test]
fn only_a_commit_by_a_trusted_and_current_openpgp_key_is_taken() {
    const PAST: &str = "--faked-system-time 20200101T000000!";
    let (t, gpg) = (Scenario::new(), Gpg(scratch_dir()));
    let [first, second, stranger] =
        [("first", "rsa2048 sign"), ("second", "ed25519 cert"), ("stranger", "ed25519 sign")]
            .map(|(name, kind)| gpg.key(name, "--quiet", kind));
    gpg.run(&format!("--quick-add-key {second} ed25519 sign"));
    let expired = gpg.key("expired", PAST, "ed25519 sign 1d");
    let export = |key: &str| gpg.run(&format!("--export {key}"));
    let keys = secret(
        &t,
        "keys",
        json!({"a.asc": export(&first), "b.asc": export(&expired) + &export(&second)}),
    );
    gpg.serve(&t.repo, "");
    let source = source(&t, "repo", json!({"verify": {"secretRef": keys}}));
    let mut good = String::new();
    for key in [&first, &second] {
        good = signed_commit(&t.repo, key);
        source.request_reconcile();
        assert_eq!(wait_ready_at(&source, &good)["status"]["sourceVerificationMode"], "HEAD");
        assert_contains(&source.wait_condition("SourceVerified", "True"), &[&key[24..]]);
    }
    alter_head(&t.repo);
    assert_refused(&source, "no valid signature", &good);
    t.repo.commit();
    assert_refused(&source, "is not signed", &good);
    signed_commit(&t.repo, &stranger);
    assert_refused(&source, "no valid signature by a trusted key", &good);
    gpg.serve(&t.repo, PAST);
    signed_commit(&t.repo, &expired);
    assert_refused(&source, "has expired", &good);

    gpg.serve(&t.repo, "");
    let revocation = gpg.0.join(format!("openpgp-revocs.d/{first}.rev"));
    std::fs::write(&revocation, super::servers::read(&revocation).replace(":-----", "-----"))
        .unwrap();
    signed_commit(&t.repo, &first);
    source.patch(json!({"spec": {"suspend": true}}));
    gpg.run(&format!("--import {}", revocation.display()));
    secret(&t, "revoked", json!({"a.asc": export(&first)}));
    source.patch(json!({"spec": {"suspend": false, "verify": {"secretRef": {"name": "revoked"}}}}));
    source.wait_error(&["is revoked"]);
    secret(&t, "revoked", json!({"a.asc": "nonsense"}));
    source.wait_error(&["Secret revoked holds no OpenPGP or SSH public key"]);
}

#[test]
fn tags_and_commits_are_verified_by_ssh_keys() {
    let t = Scenario::new();
    let [trusted, stranger] = ["ed25519", "ecdsa"].map(|kind| ssh_key(&["-t", kind]));
    t.repo.git(&["config", "gpg.format", "ssh"]);
    let tag = |name: &str, key: &Path| {
        t.repo.git(&["tag", "--message=Release", &format!("--local-user={}", key.display()), name]);
        format!("{name}@sha1:{}", head(&t.repo))
    };
    t.repo.commit();
    let good = tag("v1.0.0", &trusted);
    let keys = secret(&t, "keys", json!({"team.sshpub": public_half(&trusted)}));
    let source = source(
        &t,
        "repo",
        json!({"ref": {"semver": "1.x"}, "verify": {"mode": "Tag", "secretRef": keys}}),
    );
    wait_ready_at(&source, &good);

    tag("v1.1.0", &stranger);
    assert_refused(&source, "which is not a trusted key", &good);
    t.repo.git(&["tag", "v1.2.0"]);
    assert_refused(&source, "is not an annotated tag", &good);
    t.repo.git(&["update-ref", "refs/tags/v1.3.0", "refs/tags/v1.0.0"]);
    assert_refused(&source, "was made under another name", &good);

    source.patch(json!({"spec": {"verify": {"mode": "TagAndHEAD"}}}));
    source.reconcile();
    signed_commit(&t.repo, trusted.to_str().unwrap());
    alter_head(&t.repo);
    tag("v1.4.0", &trusted);
    assert_refused(&source, "does not match its signature", &good);
    signed_commit(&t.repo, trusted.to_str().unwrap());
    let next = tag("v1.5.0", &trusted);
    source.request_reconcile();
    assert_eq!(wait_ready_at(&source, &next)["status"]["sourceVerificationMode"], "TagAndHEAD");
}

#[test]
fn a_pin_is_verified_like_any_other_revision() {
    let (t, key) = (Scenario::new(), ssh_key(&["-t", "ed25519"]));
    t.repo.git(&["config", "gpg.format", "ssh"]);
    let commit = |value: &str, is_signed: bool| {
        t.repo.put("app/a.yaml", [t.config_map("a", value)]).commit();
        if is_signed {
            signed_commit(&t.repo, key.to_str().unwrap());
            t.repo.git(&[
                "tag",
                "--message=Release",
                &format!("--local-user={}", key.display()),
                value,
            ]);
        }
        format!("{value}@sha1:{}", head(&t.repo))
    };
    let [signed, unsigned, newest] =
        [commit("1.0.0", true), commit("1.1.0", false), commit("1.2.0", true)];
    let keys = secret(&t, "keys", json!({"team.sshpub": public_half(&key)}));
    source(
        &t,
        "repo",
        json!({"ref": {"semver": "1.x"}, "verify": {"mode": "TagAndHEAD", "secretRef": keys}}),
    );
    let app = t.create("app", json!({}));
    app.wait_applied(&newest);
    for (pin, cause) in [
        (unsigned.replace("1.1.0@", ""), "not an annotated tag"),
        (unsigned.replace("1.1.0", "1.0.0"), "another object"),
    ] {
        app.annotate("holdfast.dev/pin", pin);
        app.wait_error(&[cause]);
        assert_eq!(t.value_of("a"), "1.2.0");
    }
    app.annotate("holdfast.dev/pin", signed.as_str());
    app.wait_applied(&signed);
}
