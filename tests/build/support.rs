use std::fs;
use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static PATH: LazyLock<String> = LazyLock::new(|| {
    let output =
        Command::new(format!("{ROOT}/scripts/tools")).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "scripts/tools failed");
    format!(
        "{}:{}",
        String::from_utf8(output.stdout).unwrap().trim(),
        std::env::var("PATH").unwrap()
    )
});

/// What a program printed: to standard output if it succeeded, or else to standard error.
pub type Printed = Result<String, String>;

/// A temporary folder of files.
pub struct Folder(TempDir);

impl Folder {
    /// In `files`, a line `-- PATH` starts a file, and `-- PATH -> TARGET` is a symlink.
    pub fn new(files: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for file in format!("\n{files}").split("\n-- ").skip(1) {
            let (path, content) = file.split_once('\n').unwrap_or((file, ""));
            match path.split_once(" -> ") {
                Some((path, target)) => {
                    std::os::unix::fs::symlink(target, folder.prepare(path)).unwrap()
                }
                None => folder.write(path, format!("{}\n", content.trim_end_matches('\n'))),
            }
        }
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    fn prepare(&self, path: &str) -> PathBuf {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::write(self.prepare(path), content).unwrap();
    }

    /// Runs a program here. Spaces separate the arguments.
    pub fn run(&self, program: &str, arguments: &str) -> Printed {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.path());
        let output =
            command.env_clear().env("PATH", &*PATH).env("HOME", self.path()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if program == env!("CARGO_BIN_EXE_holdfast") {
            assert!(matches!(output.status.code(), Some(0 | 2)), "{}: {stderr}", output.status);
        }
        if output.status.success() { Ok(stdout) } else { Err(stderr) }
    }

    pub fn holdfast(&self, arguments: &str) -> Printed {
        self.run(env!("CARGO_BIN_EXE_holdfast"), &format!("build {arguments}"))
    }

    pub fn kustomize(&self, arguments: &str) -> Printed {
        self.run("kustomize", &format!("build --load-restrictor LoadRestrictionsNone {arguments}"))
    }

    /// Checks that both programs build the same bytes, and returns them.
    #[track_caller]
    pub fn builds_as_kustomize(&self, arguments: &str) -> String {
        let (ours, theirs) = (self.holdfast(arguments), self.kustomize(arguments).unwrap());
        assert!(ours.as_ref() == Ok(&theirs), "{}", difference(&Ok(theirs), &ours));
        theirs
    }
}

pub fn difference(expected: &Printed, actual: &Printed) -> String {
    match (expected, actual) {
        (Ok(expected), Ok(actual)) => {
            similar::TextDiff::from_lines(expected, actual).unified_diff().to_string()
        }
        _ => format!("expected {expected:?}\nbut got {actual:?}"),
    }
}

/// Runs `check` on each case of a file in `cases/`, and reports all that fail. A line
/// `=== SENTENCE` starts a case; the files before the first are part of every case.
pub fn each_case(name: &str, check: impl Fn(&str, &Folder) -> Result<(), String>) {
    let text = fs::read_to_string(format!("{ROOT}/tests/build/cases/{name}.txt")).unwrap();
    let text = format!("\n{text}");
    let mut cases = text.split("\n=== ");
    let shared = cases.next().unwrap();
    let run = |case: &str| {
        let (sentence, files) = case.split_once('\n').unwrap();
        let failure = check(sentence, &Folder::new(&format!("{shared}\n{files}"))).err();
        failure.map(|failure| format!("=== {sentence}\n{failure}\n"))
    };
    let results: Vec<_> = cases.map(run).collect();
    assert!(!results.is_empty());
    let failures: String = results.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{failures}");
}

/// Serves a folder on loopback.
pub struct Server {
    pub url: String,
    child: Child,
}

impl Server {
    pub fn of_repositories(folder: &Folder) -> Self {
        Self::start(Command::new(format!("{ROOT}/scripts/git-server")).arg(folder.path()))
    }

    pub fn of_files(folder: &Folder) -> Self {
        Self::start(
            Command::new("python3")
                .args(["-um", "http.server", "--bind", "127.0.0.1", "0"])
                .current_dir(folder.path()),
        )
    }

    /// The first line that the server prints holds its URL.
    fn start(command: &mut Command) -> Self {
        let mut child = command
            .env("PATH", &*PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url =
            regex::Regex::new(r"http://[\d.:]+").unwrap().find(&line).unwrap().as_str().to_owned();
        Self { url, child }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
