//! Programs and folders that do not outlive the tests.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use super::eventually;

/// The pinned programs of `scripts/tools`, before the machine's own.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let tools = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tools")).ok();
    format!("{}:{}", tools.trim(), std::env::var("PATH").unwrap())
});

static SCRATCH: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("holdfast-test-").tempdir().unwrap().keep();
    // A control plane that is still stopping can write once more.
    let sweeper = when_tests_end(r#"sleep 2; rm -rf "$0""#, root.to_str().unwrap());
    (root, sweeper)
});

/// A new empty folder, removed after the tests.
pub fn scratch_dir() -> PathBuf {
    tempfile::tempdir_in(&SCRATCH.0).unwrap().keep()
}

/// A program such as `kubectl` or `git`, cut off from the user's own cluster and Git settings.
pub fn tool(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("PATH", &*PATH).env("HOME", &SCRATCH.0).env("GIT_CONFIG_NOSYSTEM", "1");
    for variable in ["KUBECONFIG", "KUBERNETES_SERVICE_HOST", "XDG_CONFIG_HOME", "GIT_DIR"] {
        command.env_remove(variable);
    }
    command
}

/// The binary under test.
pub fn holdfast() -> Command {
    tool(env!("CARGO_BIN_EXE_holdfast"))
}

/// The system closes the shell's input however this process ends, and only then does `script` run.
fn when_tests_end(script: &str, argument: &str) -> Child {
    Command::new("sh")
        .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), argument])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub trait Run {
    fn run(&mut self) -> Output;

    /// It must succeed. Returns its standard output.
    #[track_caller]
    fn ok(&mut self) -> String {
        let output = self.run();
        assert_eq!(output.code, Some(0), "{}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// Runs it until it prints all the parts, and returns what it printed.
    #[track_caller]
    fn wait_printed(&mut self, parts: &[&str]) -> String {
        eventually(&format!("a command to print {parts:?}"), || {
            let printed = self.ok();
            if parts.iter().all(|part| printed.contains(part)) { Ok(printed) } else { Err(printed) }
        })
    }

    /// It must fail. Returns its standard error.
    #[track_caller]
    fn fails(&mut self) -> String {
        let output = self.run();
        assert!(output.code.is_some_and(|code| code != 0), "it did not fail: {output:?}");
        output.stderr
    }
}

impl Run for Command {
    fn run(&mut self) -> Output {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        Output {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

/// A program in the background, with its output in a file. It is killed when dropped.
pub struct Daemon {
    child: Child,
    watchdog: Child,
    pub log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        let log = scratch_dir().join("log");
        let file = std::fs::File::create(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let watchdog = when_tests_end(r#"kill -KILL "$0""#, &child.id().to_string());
        Self { child, watchdog, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// In bytes. The kernel's count is approximate, so the peak can even seem to fall.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<usize>().unwrap() << 10
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into()
    }

    /// Sends a signal such as `TERM` or `STOP`.
    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).ok();
    }

    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        let status = eventually("the program to exit", || {
            self.child.try_wait().unwrap().ok_or_else(|| self.log())
        });
        self.kill();
        status
    }

    pub fn kill(&mut self) {
        // The watchdog goes first, while the id that it holds is still the child's.
        for process in [&mut self.watchdog, &mut self.child] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
