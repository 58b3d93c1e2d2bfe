//! Keys for SSH.

use std::path::{Path, PathBuf};

use super::{Run, scratch_dir, tool};

/// Makes a key pair, and returns the path of its private half.
pub fn ssh_key(arguments: &[&str]) -> PathBuf {
    let path = scratch_dir().join("key");
    tool("ssh-keygen").args(["-q", "-N", "", "-f"]).arg(&path).args(arguments).ok();
    path
}

pub fn public_half(key: &Path) -> String {
    std::fs::read_to_string(key.with_extension("pub")).unwrap()
}
