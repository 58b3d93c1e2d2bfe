//! SSH through the user's own program, with its configuration, agent and known hosts.

use std::io::{self, Read};
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::Transport;
use super::ssh::{LONGEST_COMPLAINT, command};
use crate::net::{Deadline, Error, Remote, host_of, login_of};

pub struct SshProgram {
    _child: Child,
    input: ChildStdin,
    output: ChildStdout,
    complaint: ChildStderr,
    deadline: Deadline,
}

impl SshProgram {
    pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Self, Error> {
        let url = remote.url();
        let user = login_of(url).map(|(user, _)| user + "@").unwrap_or_default();
        let destination = user + host_of(url);
        // A configuration can hand either to a shell.
        if !destination.chars().all(|it| it.is_ascii_alphanumeric() || "@._-:".contains(it)) {
            return Err(Error::Invalid("the user or the host is not a plain name".into()));
        }
        let program = std::env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| "ssh".into());
        let mut ssh = Command::new("sh");
        ssh.args(["-c", &format!("{program} \"$@\""), "ssh", "-o", "SendEnv=GIT_PROTOCOL"]);
        ssh.args(url.port().map(|port| format!("-p{port}")));
        ssh.args(["--", &destination, &command(remote)]).env("GIT_PROTOCOL", "version=2");
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = deadline.wait(async { ssh.spawn().map_err(failed) })?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), complaint) = pipes.ok_or(Error::Cancelled)?;
        Ok(Self { _child: child, input, output, complaint, deadline: deadline.clone() })
    }
}

fn failed(error: io::Error) -> Error {
    Error::Server(format!("ssh failed: {error}"))
}

impl Transport for SshProgram {
    fn send(&mut self, request: Vec<u8>) -> Result<(), Error> {
        self.deadline.wait(async { self.input.write_all(&request).await.map_err(failed) })
    }
}

impl Read for SshProgram {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.deadline.wait(async {
            let (length, mut said) = (self.output.read(buffer).await.map_err(failed)?, Vec::new());
            if length == 0 && !buffer.is_empty() {
                let mut complaint = (&mut self.complaint).take(LONGEST_COMPLAINT as u64);
                complaint.read_to_end(&mut said).await.map_err(failed)?;
            }
            if said.is_empty() { Ok(length) } else { Err(Error::reported(&said)) }
        })?)
    }
}
