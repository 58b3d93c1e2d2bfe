//! Runs the `helm` program to pull and render charts: with an empty environment, no credentials,
//! no plugins, a deadline, and a limit on its output.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::schema;
use crate::kustomize::Render;
use crate::manifest::Redactor;
use crate::tree::{Disk, EntryKind, Memory, Tree, path};

const MAX_OUTPUT: u64 = 64 << 20;
/// Of what helm says of a failure. It is cut at the end of a line, so that no secret is split.
const MAX_CAUSE: usize = 16 << 10;
/// Where there is no cluster. Without any, helm would try the port 8080.
const NO_SERVER: &str = "http://127.0.0.1:0";
const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the helm program is not on PATH: install Helm 4 from helm.sh, or run holdfast's image, which has it"
    )]
    NotInstalled,
    #[error("a chart repository must be an http, https or oci URL")]
    Scheme,
    #[error("helm did not finish within {0:?}")]
    TimedOut(Duration),
    #[error("helm wrote more than {} MiB", MAX_OUTPUT >> 20)]
    TooLarge,
    #[error("helm needs more than {0} MiB of memory: fix the chart, or raise --build-memory")]
    OutOfMemory(u32),
    #[error("{0}")]
    Chart(String),
    #[error("helm failed: {0}")]
    Failed(String),
    #[error("cannot run helm: {0}")]
    Io(#[from] io::Error),
}

/// A scratch folder in which Helm runs.
pub struct Helm {
    home: TempDir,
    timeout: Duration,
    memory_mib: Option<u32>,
}

impl Helm {
    pub fn new(parent: &Path, timeout: Duration) -> Result<Self, Error> {
        fs::create_dir_all(parent)?;
        Ok(Self {
            home: tempfile::tempdir_in(std::path::absolute(parent)?)?,
            timeout,
            memory_mib: None,
        })
    }

    /// The limit holds on Linux.
    pub fn within(self, memory_mib: u32) -> Self {
        Self { memory_mib: Some(memory_mib), ..self }
    }

    /// Runs a command on `names`, the release's and the chart's. helm takes `releases` for all that
    /// there are, and `server` for the cluster.
    pub fn run_on_chart(
        &self,
        mut arguments: Vec<String>,
        names: [&str; 2],
        releases: &Value,
        server: Option<&str>,
    ) -> Result<Vec<u8>, Error> {
        let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": server.unwrap_or(NO_SERVER)}}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
        });
        self.write("kubeconfig", kubeconfig.to_string().as_bytes())?;
        self.write("releases.json", releases.to_string().as_bytes())?;
        // It waits for these values, of which there are none, until its limits are set.
        arguments
            .extend(["--values=-", "--", names[0], &format!("./{}", names[1])].map(String::from));
        let variables = [
            ("KUBECONFIG", "kubeconfig"),
            ("HELM_DRIVER", "memory"),
            ("HELM_MEMORY_DRIVER_DATA", "releases.json"),
        ];
        self.run_with(&arguments, &variables)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.home.path().join(file)
    }

    /// The files of a chart. An empty version means the newest.
    pub fn pull(
        &self,
        repository: &str,
        name: &str,
        version: &str,
        prereleases: bool,
    ) -> Result<Memory, Error> {
        let mut arguments =
            vec!["pull".to_owned(), "--untar".to_owned(), "--untardir=pulled".to_owned()];
        arguments.extend((!version.is_empty()).then(|| format!("--version={version}")));
        arguments.extend(prereleases.then(|| "--devel".to_owned()));
        match repository.split_once("://").map(|(scheme, _)| scheme) {
            Some("oci") => arguments
                .extend(["--".to_owned(), format!("{}/{name}", repository.trim_end_matches('/'))]),
            Some("http" | "https") => {
                arguments.extend([format!("--repo={repository}"), "--".to_owned(), name.to_owned()])
            }
            _ => return Err(Error::Scheme),
        }
        self.run(&arguments)?;
        let pulled = Disk::new(self.home.path().join("pulled").join(path::split(name).1));
        let (mut chart, mut folders) = (Memory::default(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for (name, kind) in pulled.list(&folder)? {
                match path::child(&folder, &name) {
                    path if kind == EntryKind::Folder => folders.push(path),
                    path => chart.insert(&path, kind, pulled.read(&path, MAX_OUTPUT)?),
                }
            }
        }
        Ok(chart)
    }

    pub fn template(&self, chart: &Render) -> Result<Vec<u8>, Error> {
        let mut arguments = vec!["template".to_owned()];
        arguments.extend(chart.flags.iter().cloned());
        for (file, content) in &chart.files {
            self.write(
                &format!("chart/{}", path::join("", file).trim_start_matches("../")),
                content,
            )?;
        }
        for (index, values) in chart.values.iter().enumerate() {
            self.write(&format!("values-{index}.yaml"), values)?;
            arguments.push(format!("--values=values-{index}.yaml"));
        }
        arguments.extend(chart.release_name.is_none().then(|| "--generate-name".to_owned()));
        arguments.push("--".to_owned());
        arguments.extend(chart.release_name.clone());
        arguments.push("./chart".to_owned());
        self.run(&arguments)
    }

    pub fn write(&self, file: &str, content: &[u8]) -> io::Result<()> {
        let file = self.path(file);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, content)
    }

    fn run(&self, arguments: &[String]) -> Result<Vec<u8>, Error> {
        self.run_with(arguments, &[]).map_err(|error| error.shortened(&Redactor::default()))
    }

    /// The output goes to files, so that nothing has to drain pipes while the deadline is watched.
    fn run_with(&self, arguments: &[String], variables: &[(&str, &str)]) -> Result<Vec<u8>, Error> {
        let home = self.home.path();
        let (output, errors) = (home.join("output"), home.join("errors"));
        let mut command = Command::new(program()?);
        command
            .args(arguments)
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("TMPDIR", home)
            .env("KUBECONFIG", "/dev/null")
            // It would else write a file for each API group, which nothing reads again.
            .env("KUBECACHEDIR", "/dev/null")
            .envs(variables.iter().copied());
        if let Some(mib) = self.memory_mib {
            // Go then collects its garbage before it meets the limit, and seldom until then. With
            // one thread, that takes a third off the CPU time of a small chart.
            command.env("GOMEMLIMIT", format!("{}MiB", mib / 2));
            command.envs([("GOGC", "400"), ("GOMAXPROCS", "1")]);
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(File::create(&output)?)
            .stderr(File::create(&errors)?)
            .spawn()?;
        #[cfg(target_os = "linux")]
        self.restrain(child.id());
        drop(child.stdin.take());
        let started = Instant::now();
        let status = loop {
            let too_large = [&output, &errors]
                .iter()
                .any(|file| fs::metadata(file).is_ok_and(|it| it.len() > MAX_OUTPUT));
            if too_large || started.elapsed() > self.timeout {
                let _ = child.kill();
                child.wait()?;
                return Err(if too_large {
                    Error::TooLarge
                } else {
                    Error::TimedOut(self.timeout)
                });
            }
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(POLL),
            }
        };
        if status.success() {
            return Ok(fs::read(output)?);
        }
        let errors = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
        let from_cause = errors.find("Error: ").map(|at| &errors[at + "Error: ".len()..]);
        if let Some(mib) =
            self.memory_mib.filter(|_| from_cause.is_none() && lacked_memory(&errors))
        {
            return Err(Error::OutOfMemory(mib));
        }
        let mut length = 0;
        let lines = from_cause.unwrap_or(&errors).split_inclusive('\n').take_while(|line| {
            length += line.len();
            length <= MAX_CAUSE
        });
        Err(Error::Failed(lines.collect()))
    }

    /// The limit on processor time ends it even if this process dies first. Setting a limit fails
    /// only where it has ended already, or has a lower one.
    #[cfg(target_os = "linux")]
    fn restrain(&self, process: u32) {
        let (Some(mib), Ok(process)) = (self.memory_mib, process.try_into()) else { return };
        let limits = [
            (rlimit::Resource::DATA, u64::from(mib) << 20),
            (rlimit::Resource::CPU, 4 * (self.timeout.as_secs() + 1)),
        ];
        for (resource, limit) in limits {
            let _ = rlimit::prlimit(process, resource, Some((limit, limit)), None);
        }
    }
}

impl Error {
    /// With the start of what helm said, and none of `secrets` in that.
    pub fn shortened(self, secrets: &Redactor) -> Self {
        let Self::Failed(said) = self else { return self };
        let said =
            secrets.redact(&if secrets.is_empty() { said } else { schema::without_values(&said) });
        let cause =
            said.trim_start_matches("INSTALLATION FAILED: ").trim_start_matches("UPGRADE FAILED: ");
        let cause = cause.replace("the schema(s) in", "values.schema.json in");
        let end = cause.find("\n\nUse --debug").unwrap_or(cause.len());
        Self::Failed(cause[..end].trim().chars().take(1500).collect())
    }
}

/// By what Go says as it ends. Its garbage collector does not always notice that it got no memory,
/// and then crashes. A fault in helm's own code is a panic.
fn lacked_memory(errors: &str) -> bool {
    let has_line = |start| errors.lines().any(|line| line.starts_with(start));
    !has_line("panic: ") && (errors.contains("memory") || has_line("SIGSEGV: "))
}

fn program() -> Result<PathBuf, Error> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join("helm"))
        .find(|file| file.is_file());
    Ok(std::path::absolute(found.ok_or(Error::NotInstalled)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_of_the_go_runtime_is_a_lack_of_memory_and_a_panic_is_not() {
        for (errors, expected) in [
            ("fatal error: runtime: out of memory\n", true),
            ("fatal error: runtime: cannot allocate memory\n", true),
            ("level=WARN msg=a\nSIGSEGV: segmentation violation\nPC=0x4374bd m=4\n", true),
            ("panic: runtime error: invalid memory address\n[signal SIGSEGV: segmentation", false),
            ("", false),
        ] {
            assert_eq!(lacked_memory(errors), expected, "{errors}");
        }
    }
}
