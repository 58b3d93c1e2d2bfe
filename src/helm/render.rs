//! Runs the `helm` program to pull and render charts: with an empty environment, no kubeconfig,
//! no plugins and a deadline.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::kustomize::Render;
use crate::tree::{Disk, EntryKind, Memory, Tree, path};

const MAX_OUTPUT: u64 = 64 << 20;
const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the helm program is not on PATH")]
    NotInstalled,
    #[error("a chart repository must be an http, https or oci URL")]
    Scheme,
    #[error("helm did not finish within {0:?}")]
    TimedOut(Duration),
    #[error("helm wrote more than {} MiB", MAX_OUTPUT >> 20)]
    TooLarge,
    #[error("helm failed: {0}")]
    Failed(String),
    #[error("cannot run helm: {0}")]
    Io(#[from] io::Error),
}

/// A scratch folder in which Helm runs.
pub struct Helm {
    home: TempDir,
    timeout: Duration,
}

impl Helm {
    pub fn new(parent: &Path, timeout: Duration) -> Result<Self, Error> {
        fs::create_dir_all(parent)?;
        Ok(Self { home: tempfile::tempdir_in(std::path::absolute(parent)?)?, timeout })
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

    fn write(&self, file: &str, content: &[u8]) -> io::Result<()> {
        let file = self.home.path().join(file);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, content)
    }

    /// The output goes to files, so that nothing has to drain pipes while the deadline is watched.
    fn run(&self, arguments: &[String]) -> Result<Vec<u8>, Error> {
        let home = self.home.path();
        let (output, errors) = (home.join("output"), home.join("errors"));
        let mut command = Command::new(program()?);
        command
            .args(arguments)
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("TMPDIR", home)
            .env("KUBECONFIG", "/dev/null");
        let mut child = command
            .stdin(Stdio::null())
            .stdout(File::create(&output)?)
            .stderr(File::create(&errors)?)
            .spawn()?;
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
        let from_cause =
            errors.find("Error: ").map_or(&*errors, |at| &errors[at + "Error: ".len()..]);
        let cause = from_cause.split("\n\n").next().unwrap_or_default();
        Err(Error::Failed(cause.trim().chars().take(600).collect()))
    }
}

fn program() -> Result<PathBuf, Error> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join("helm"))
        .find(|file| file.is_file());
    Ok(std::path::absolute(found.ok_or(Error::NotInstalled)?)?)
}
