//! Noticing saved files, and telling a whole save from half of one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, bail};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::cli::build::Folder;
use crate::cli::terminal;

/// An editor saves in several steps, and a checkout writes many files.
const QUIET_BEFORE_BUILD: Duration = Duration::from_millis(200);
/// A file that is cut off between two objects still builds, so a deletion waits longer.
const QUIET_BEFORE_DELETE: Duration = Duration::from_secs(2);

pub struct Saves {
    seen: watch::Sender<Seen>,
    /// The time of the last save that the current build has taken in.
    built: Mutex<Instant>,
    _watcher: RecommendedWatcher,
}

struct Seen {
    last: Instant,
    /// The manifests that were written to and may be empty.
    manifests: BTreeSet<PathBuf>,
}

impl Saves {
    /// Watches the whole repository, since bases lie outside the folder.
    pub fn watch(source: &Folder) -> anyhow::Result<Self> {
        let began = Instant::now();
        let seen = watch::Sender::new(Seen { last: began, manifests: BTreeSet::new() });
        let sender = seen.clone();
        let mut watcher = notify::recommended_watcher(move |event| note(&sender, event))?;
        let root = source.repository().unwrap_or_else(|| source.path.clone());
        let cannot = |path: &Path| format!("cannot watch {}", path.display());
        watcher.watch(&root, RecursiveMode::Recursive).with_context(|| cannot(&root))?;
        let file = source.kustomization_file.as_ref().and_then(|file| file.canonicalize().ok());
        if let Some(folder) =
            file.as_deref().and_then(Path::parent).filter(|it| !it.starts_with(&root))
        {
            watcher.watch(folder, RecursiveMode::NonRecursive).with_context(|| cannot(folder))?;
        }
        terminal::warn(&format!("Watching {}. Ctrl-C stops.", root.display()));
        Ok(Self { seen, built: Mutex::new(began), _watcher: watcher })
    }

    /// Returns once a file has been saved since the current build.
    pub async fn pending(&self) {
        let built = *self.built.lock();
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.seen.subscribe().wait_for(|seen| seen.last > built).await;
    }

    /// Waits for a save, and for the quiet after it.
    pub async fn next(&self) {
        self.pending().await;
        while self.last().elapsed() < QUIET_BEFORE_BUILD {
            sleep_until(self.last() + QUIET_BEFORE_BUILD).await;
        }
        *self.built.lock() = self.last();
    }

    /// Whether the files stay as they were built for long enough to be trusted with a deletion.
    pub async fn have_settled(&self) -> bool {
        let built = *self.built.lock();
        sleep_until(built + QUIET_BEFORE_DELETE).await;
        self.last() == built
    }

    /// Saving begins by emptying the file, and an empty file builds.
    pub fn require_whole_files(&self) -> anyhow::Result<()> {
        self.seen.send_if_modified(|seen| {
            seen.manifests
                .retain(|path| path.metadata().is_ok_and(|it| it.is_file() && it.len() == 0));
            false
        });
        if let Some(path) = self.seen.borrow().manifests.first() {
            bail!("{} is empty, as if half saved: fill it in, or delete it", path.display());
        }
        Ok(())
    }

    fn last(&self) -> Instant {
        self.seen.borrow().last
    }
}

/// An error means that events were lost, so it counts as a save.
fn note(seen: &watch::Sender<Seen>, event: notify::Result<Event>) {
    let paths = match event {
        Ok(event) if event.kind.is_access() => return,
        Ok(event) => event.paths,
        Err(_) => Vec::new(),
    };
    if !paths.is_empty() && paths.iter().all(|path| is_scratch(path)) {
        return;
    }
    let is_manifest = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    };
    seen.send_modify(|seen| {
        seen.last = Instant::now();
        seen.manifests.extend(paths.into_iter().filter(is_manifest));
    });
}

/// Git's own files, an editor's, and a log that our own output may be going to.
fn is_scratch(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.components().any(|part| part.as_os_str() == ".git")
        || ["~", ".swp", ".swx", ".log", ".out"].iter().any(|end| name.ends_with(end))
}
