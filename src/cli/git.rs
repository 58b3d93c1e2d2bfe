//! Asking the git program about a working copy.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, bail};

/// Returns what it prints. With `index`, the repository's own index is left alone.
pub fn run(root: &Path, index: Option<&Path>, arguments: &[&str]) -> anyhow::Result<String> {
    let mut git = Command::new("git");
    git.current_dir(root).envs(index.map(|file| ("GIT_INDEX_FILE", file))).stdin(Stdio::null());
    git.args(["--no-optional-locks", "--literal-pathspecs"]);
    git.args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"]);
    let output = git.args(arguments).output().context("this needs the git program on PATH")?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The commit of a revision such as `main@sha1:…`. It comes from a status, so it is checked.
pub fn commit_of(revision: &str) -> Option<&str> {
    revision
        .rsplit(':')
        .next()
        .filter(|id| !id.is_empty() && id.bytes().all(|it| it.is_ascii_hexdigit()))
}
