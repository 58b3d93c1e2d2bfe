//! Proof that a Lease's holder on this machine, or in this Pod, has died: the system unlocks a
//! process's files however it ends.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::manifest::Digest;

/// A file that stays locked for as long as this process lives.
pub struct ProcessLock {
    path: PathBuf,
    file: File,
}

impl ProcessLock {
    pub fn show(identity: &str) -> io::Result<Self> {
        let path = path_of(identity);
        let process_lock = Self { file: File::create_new(&path)?, path };
        process_lock.file.try_lock()?;
        Ok(process_lock)
    }

    /// Whether that process left its file unlocked, which is then removed. Another user's file
    /// proves nothing.
    pub fn holder_has_died(&self, identity: &str) -> bool {
        let path = path_of(identity);
        let is_ours = fs::symlink_metadata(&path)
            .is_ok_and(|theirs| self.file.metadata().is_ok_and(|ours| ours.uid() == theirs.uid()));
        is_ours
            && File::open(&path).is_ok_and(|file| file.try_lock().is_ok())
            && fs::remove_file(&path).is_ok()
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn path_of(identity: &str) -> PathBuf {
    std::env::temp_dir().join(format!("holdfast-{}.alive", Digest::of(identity).short()))
}
