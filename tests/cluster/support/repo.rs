//! A Git repository that a test edits like a working copy.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Run, tool};

pub struct Repo {
    pub dir: PathBuf,
}

impl Repo {
    /// An empty repository on the branch `master`.
    pub fn init(dir: &Path) -> Self {
        std::fs::create_dir_all(dir).unwrap();
        let repo = Self { dir: dir.into() };
        repo.git(&["init", "--initial-branch=master", "--template="]);
        repo
    }

    /// Runs git in the working copy, and returns its trimmed output.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let settings = ["user.name=Test", "user.email=test@example.com", "maintenance.auto=false"];
        let mut git = tool("git");
        git.current_dir(&self.dir).args(settings.iter().flat_map(|setting| ["-c", setting]));
        git.args(arguments).ok().trim().into()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    /// Writes objects as the documents of one YAML file, which may be left with none.
    pub fn put(&self, path: &str, objects: impl IntoIterator<Item = Value>) -> &Self {
        self.write(path, objects.into_iter().map(|it| format!("---\n{it:#}\n")).collect::<String>())
    }

    /// Removes a file, or a folder with all that it holds.
    #[track_caller]
    pub fn remove(&self, path: &str) -> &Self {
        let path = self.dir.join(path);
        std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path)).unwrap();
        self
    }

    /// Commits the working copy, changed or not. Returns the revision, as `master@sha1:…`.
    #[track_caller]
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Change"]);
        let head = self.git(&["rev-parse", "HEAD", "--abbrev-ref", "HEAD"]);
        let (id, branch) = head.split_once('\n').unwrap();
        format!("{branch}@sha1:{id}")
    }
}
