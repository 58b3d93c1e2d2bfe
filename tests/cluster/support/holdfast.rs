//! `holdfast run`, under the ServiceAccount that ships with it.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use serde_json::Value;

use super::{Cluster, Daemon, eventually, holdfast, scratch_dir, text};

/// Marks the objects that the shared holdfast leaves to a test's own.
pub const SHARD_LABEL: &str = "test.holdfast.dev/shard";

pub struct Holdfast {
    daemon: Daemon,
    command: Command,
    /// What its earlier lives printed.
    earlier_log: String,
}

impl Holdfast {
    /// Its name in the audit log.
    pub const USER: &str = "system:serviceaccount:holdfast-system:holdfast";

    /// Starts one that talks to `server`: the cluster's own URL, or a proxy's.
    pub fn start(cluster: &Cluster, server: &str, flags: &[&str]) -> Self {
        Self::spawn(Self::command(cluster, server, flags))
    }

    /// The command of [`Holdfast::start`], for a test that must add to it.
    pub fn command(cluster: &Cluster, server: &str, flags: &[&str]) -> Command {
        let dir = scratch_dir();
        let kubeconfig = cluster.kubeconfig_for("holdfast-system", "holdfast", server);
        std::fs::write(dir.join("kubeconfig"), kubeconfig).unwrap();
        let mut command = holdfast();
        command.args(["run", "--listen", "127.0.0.1:0", "--log-format", "json"]).args(flags);
        command.arg("--cache-dir").arg(dir.join("cache")).env("KUBECONFIG", dir.join("kubeconfig"));
        command.env("POD_NAMESPACE", "holdfast-system");
        command
    }

    pub fn spawn(mut command: Command) -> Self {
        Self { daemon: Daemon::start(&mut command), command, earlier_log: String::new() }
    }

    /// Kills it, if it still runs, and starts it again with the same flags and cache folder.
    pub fn restart(&mut self) {
        self.daemon.kill();
        self.earlier_log = self.log();
        self.daemon = Daemon::start(&mut self.command);
    }

    /// The same with an empty cache, as in a new Pod.
    pub fn restart_empty(&mut self) {
        self.daemon.kill();
        let cache = self.command.get_args().skip_while(|it| *it != "--cache-dir").nth(1).unwrap();
        std::fs::remove_dir_all(cache).ok();
        self.restart();
    }

    /// All that it has printed, across restarts.
    pub fn log(&self) -> String {
        self.earlier_log.clone() + &self.daemon.log()
    }

    /// Waits for a log line of the current run with that message, and returns its fields.
    #[track_caller]
    pub fn wait_log(&self, message: &str) -> Value {
        eventually(&format!("holdfast to log {message:?}"), || {
            let log = self.daemon.log();
            let lines = log.lines().filter(|line| line.contains(message));
            let mut fields = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
            fields.find(|fields| fields["message"] == message).ok_or_else(|| log.clone())
        })
    }

    /// The status and body of a route such as `/readyz` or `/metrics`.
    #[track_caller]
    pub fn get(&self, route: &str) -> (u16, String) {
        let url = format!("http://{}{route}", text(&self.wait_log("listening")["address"]));
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
        let response = client.build().unwrap().get(url).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    /// Prints the last lines that mention `word`, and any that are not JSON, such as a panic's.
    pub(super) fn print_log(&self, word: &str) {
        let log = self.log();
        let lines: Vec<_> =
            log.lines().filter(|line| line.contains(word) || !line.starts_with('{')).collect();
        eprintln!("holdfast's log:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
    }
}

impl Deref for Holdfast {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Holdfast {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

impl Drop for Holdfast {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_log("");
        }
    }
}
