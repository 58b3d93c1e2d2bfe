//! Fetches from the real `git upload-pack`, in both versions of its protocol.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tempfile::TempDir;

use super::*;
use crate::tree::Tree;

const PATIENCE: Duration = Duration::from_secs(120);

fn run(folder: &Path, version: u8, arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut git = Command::new("git")
        .args("-c user.name=test -c user.email=test@example.com".split(' '))
        .args(arguments.split(' '))
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_SYSTEM", "/dev/null")])
        .env("GIT_PROTOCOL", format!("version={version}"))
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    git.wait_with_output().unwrap().stdout
}

/// Answers one request, and returns the size of the answer.
fn serve(mut stream: TcpStream, folder: &Path, version: u8) -> usize {
    let mut reader = BufReader::new(&stream);
    let head = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
    let mut request = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut request).unwrap();
    let arguments = match length {
        Some(_) => "upload-pack --stateless-rpc .",
        None => "upload-pack --stateless-rpc --advertise-refs .",
    };
    let body = run(folder, version, arguments, &request);
    let head =
        "HTTP/1.0 200 OK\r\ncontent-type: application/x-git-upload-pack-advertisement\r\n\r\n";
    stream.write_all(&[head.as_bytes(), &body].concat()).ok();
    body.len()
}

struct Origin {
    folder: TempDir,
    cache: TempDir,
    url: String,
    sent: Arc<AtomicUsize>,
}

impl Origin {
    fn new(version: u8) -> Self {
        let (folder, listener) =
            (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        run(folder.path(), version, "init --initial-branch=main", b"");
        let url = format!("http://{}/repo", listener.local_addr().unwrap());
        let sent = Arc::<AtomicUsize>::default();
        let (path, counter) = (folder.path().to_owned(), sent.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                counter.fetch_add(serve(stream.unwrap(), &path, version), Ordering::SeqCst);
            }
        });
        Self { folder, cache: TempDir::new().unwrap(), url, sent }
    }

    fn git(&self, arguments: &str) -> String {
        String::from_utf8(run(self.folder.path(), 2, arguments, b"")).unwrap().trim().into()
    }

    fn commit(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self.git("add --all");
        self.git("commit --message=change");
        self.git("rev-parse HEAD")
    }

    fn open(&self) -> Repository {
        Repository::open(&self.cache.path().join("objects")).unwrap()
    }

    fn fetch(
        &self,
        copy: &mut Repository,
        reference: &Reference,
    ) -> Result<(ResolvedRef, Files), Error> {
        let (remote, deadline) =
            (Remote::new(&self.url, Access::default())?, Deadline::after(PATIENCE));
        let mut session = Session::new(&remote, &deadline);
        let target = reference.resolve(&mut session)?;
        let files = copy.files(&target, Submodules::Skip, Some(&mut session))?;
        copy.tidy([target.root()]).map(|()| (target, files))
    }

    fn main(&self, copy: &mut Repository) -> (ResolvedRef, Files) {
        self.fetch(copy, &Reference::branch("main").unwrap()).unwrap()
    }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.u8(..)).collect()
}

#[test]
fn every_kind_of_reference_resolves_to_its_commit() {
    for version in [0, 2] {
        let origin = Origin::new(version);
        let untagged = origin.commit("a/file", "untagged");
        let first = origin.commit("a/file", "first");
        origin.git("tag --annotate --message=release v1.9.0");
        origin.git("update-ref refs/pull/7/head HEAD");
        let second = origin.commit("a/file", "second");
        origin.git("tag v1.10.0");
        let third = origin.commit("a/file", "third");
        origin.git("tag v1.11.0-rc.1");
        for (reference, revision, content) in [
            (Reference::branch("main"), format!("main@sha1:{third}"), "third"),
            (Reference::tag("v1.9.0"), format!("v1.9.0@sha1:{first}"), "first"),
            (
                Reference::name("refs/tags/v1.9.0"),
                format!("refs/tags/v1.9.0@sha1:{first}"),
                "first",
            ),
            (
                Reference::name("refs/pull/7/head"),
                format!("refs/pull/7/head@sha1:{first}"),
                "first",
            ),
            (Reference::semver("1.x"), format!("v1.10.0@sha1:{second}"), "second"),
            (Reference::commit(&untagged, None), format!("sha1:{untagged}"), "untagged"),
            (Reference::commit(&first, Some("main")), format!("main@sha1:{first}"), "first"),
        ] {
            let mut copy = Repository::over(Store::temporary(origin.cache.path()).unwrap());
            let (target, files) = origin.fetch(&mut copy, &reference.unwrap()).unwrap();
            assert_eq!(target.to_string(), revision);
            assert_eq!(ResolvedRef::from_revision(&revision).unwrap().to_string(), revision);
            assert_eq!(files.read("a/file", 100).unwrap(), content);
        }
        let absent = "1".repeat(40);
        for (reference, cause) in [
            (Reference::branch("mai"), "there is no branch \"mai\""),
            (Reference::semver("2.x"), "there is no tag in the range \"2.x\""),
            (Reference::commit(&absent, None), &absent),
        ] {
            let error = origin.fetch(&mut origin.open(), &reference.unwrap()).err().unwrap();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn a_server_may_hide_its_head() {
    for version in [0, 2] {
        let origin = Origin::new(version);
        let commit = origin.commit("file", "content");
        origin.git("config uploadpack.hideRefs HEAD");
        assert_eq!(origin.main(&mut origin.open()).0.commit.to_string(), commit);
    }
}

#[test]
fn a_revision_shares_the_folders_that_it_did_not_change_unless_they_were_fetched_again() {
    let origin = Origin::new(2);
    origin.commit("apps/same/file", "same");
    origin.commit("apps/changed/file", "old");
    let mut copy = origin.open();
    let (_, earlier) = origin.main(&mut copy);
    origin.commit("apps/changed/file", "new");
    for (copy, is_shared) in [(&mut copy, true), (&mut origin.open(), false)] {
        let (_, mut files) = origin.main(copy);
        files.share_with(&earlier);
        assert_eq!(files.get("apps/same") == earlier.get("apps/same"), is_shared);
        assert_eq!(files.read("apps/changed/file", 100).unwrap(), "new");
        assert_eq!(earlier.read("apps/changed/file", 100).unwrap(), "old");
    }
}

#[test]
fn a_fetch_brings_only_what_changed_and_follows_a_rewind() {
    for version in [0, 2] {
        let (origin, mut large) = (Origin::new(version), noise(1, 200_000));
        let oldest = origin.commit("note", "old");
        origin.commit("large", &large);
        let mut copy = origin.open();
        origin.main(&mut copy);
        large.splice(100_000..100_000, *b"inserted");
        origin.commit("large", &large);
        origin.sent.store(0, Ordering::SeqCst);
        assert_eq!(origin.main(&mut copy).1.read("large", 1 << 20).unwrap(), large);
        origin.git(&format!("reset --hard {oldest}"));
        let (target, files) = origin.main(&mut copy);
        assert_eq!((target.commit.to_string(), files.kind("large").unwrap()), (oldest, None));
        assert!(origin.sent.load(Ordering::SeqCst) < 20_000);
    }
}

#[test]
fn the_cache_stays_bounded_and_old_files_stay_readable() {
    let origin = Origin::new(2);
    origin.commit("file", noise(0, 50_000));
    let mut copy = origin.open();
    let (_, first) = origin.main(&mut copy);
    for round in 1..25 {
        origin.commit("file", noise(round, 50_000));
        assert_eq!(origin.main(&mut copy).1.read("file", 1 << 20).unwrap(), noise(round, 50_000));
        assert!(fs::metadata(origin.cache.path().join("objects")).unwrap().len() < 400_000);
    }
    fs::remove_dir_all(origin.cache.path()).unwrap();
    assert!(!copy.is_intact());
    assert_eq!(first.read("file", 1 << 20).unwrap(), noise(0, 50_000));
}

#[test]
fn a_damaged_cache_is_fetched_again_and_never_read_as_a_commit() {
    let origin = Origin::new(2);
    origin.commit("empty", "");
    origin.commit("a/file", "content");
    let (target, _) = origin.main(&mut origin.open());
    let path = origin.cache.path().join("objects");
    let (sound, mut random) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(3));
    assert!(origin.open().files(&target, Submodules::Skip, None).is_ok());
    for _ in 0..10 {
        let mut damaged = sound.clone();
        damaged[random.usize(..sound.len())] ^= 1 << random.u8(..8);
        fs::write(&path, damaged).unwrap();
        let mut copy = origin.open();
        assert!(copy.files(&target, Submodules::Skip, None).is_err());
        assert_eq!(origin.main(&mut copy).1.read("a/file", 100).unwrap(), "content");
    }
}

#[test]
fn an_anonymous_checkout_takes_head_a_branch_a_tag_or_a_commit() {
    let origin = Origin::new(2);
    let first = origin.commit("file", "first");
    origin.git("tag --annotate --message=release v1");
    let second = origin.commit("file", "second");
    let bases = Checkouts::new(origin.cache.path().into());
    for (reference, commit, content) in [
        (None, &second, "second"),
        (Some("main"), &second, "second"),
        (Some("v1"), &first, "first"),
        (Some(&first), &first, "first"),
    ] {
        let (id, tree) = bases
            .checkout(&origin.url, reference, Submodules::Recurse, &SshLogin::None, PATIENCE)
            .unwrap();
        assert_eq!((&id, tree.read("file", 100).unwrap()), (commit, content.into()));
    }
}
