//! A real OCI registry, and the programs that push to it.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Daemon, Front, Run, eventually, scratch_dir, text, tool};

/// The line of `htpasswd -B` for `me` with the password `secret`.
const ACCOUNT: &str = "me:$2b$04$lxw8.L9Fc1PZYxROFfHrleWlg5/WWrnCusrpnEKVfOWJ0z2nNl8Ny";

pub struct Registry {
    /// Where tests push to.
    pub host: String,
    /// Where holdfast pulls from.
    pub front: Front,
    _daemon: Daemon,
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes)))
}

/// Of one file, whose header may state any path and size.
pub fn tarball(path: &str, size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_size(size);
    header.set_cksum();
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    archive.append(&header, content).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

impl Registry {
    pub fn start() -> Self {
        Self::with(|_| json!({}))
    }

    /// It lets in only `me`, with the password `secret`.
    pub fn private() -> Self {
        Self::with(|folder| {
            std::fs::write(folder.join("accounts"), ACCOUNT).unwrap();
            json!({"auth": {"htpasswd": {"realm": "test", "path": folder.join("accounts")}}})
        })
    }

    fn with(settings: impl FnOnce(&Path) -> Value) -> Self {
        let folder = scratch_dir();
        let config = json!({
            "version": "0.1", "http": {"addr": "127.0.0.1:0"},
            "storage": {"filesystem": {"rootdirectory": folder.join("data")}},
        });
        std::fs::write(folder.join("config"), super::merged(config, settings(&folder)).to_string())
            .unwrap();
        let daemon = Daemon::start(tool("docker-registry").arg("serve").arg(folder.join("config")));
        let host = eventually("the registry to listen", || {
            let log = daemon.log();
            log.split_once("listening on ")
                .and_then(|(_, rest)| Some(rest.split_once('"')?.0.to_owned()))
                .ok_or(log)
        });
        Self { front: Front::start(&host), host, _daemon: daemon }
    }

    pub fn url(&self, name: &str) -> String {
        format!("oci://{}/{name}", self.front.host)
    }

    /// `flux push artifact` of a folder to `NAME:TAG`. Returns the revision.
    #[track_caller]
    pub fn push(&self, name_and_tag: &str, folder: &Path) -> String {
        let mut flux = tool("flux");
        flux.args(["push", "artifact", &format!("oci://{}/{name_and_tag}", self.host), "--path"])
            .arg(folder);
        flux.args([
            "--source=test",
            "--revision=main@sha1:0a",
            "--creds=me:secret",
            "--reproducible",
            "--output=json",
        ]);
        let pushed: Value = serde_json::from_str(&flux.ok()).unwrap();
        format!("{}@{}", text(&pushed["tag"]), text(&pushed["digest"]))
    }

    /// `helm push` of a package to `charts`.
    #[track_caller]
    pub fn push_chart(&self, package: &Path) {
        let login = ["--plain-http", "--username=me", "--password=secret"];
        tool("helm")
            .arg("push")
            .arg(package)
            .arg(format!("oci://{}/charts", self.host))
            .args(login)
            .ok();
    }

    /// A manifest of any layers, each with its media type. Returns the revision.
    #[track_caller]
    pub fn push_layers(&self, name: &str, tag: &str, layers: &[(&str, &[u8])]) -> String {
        let client =
            reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let root = format!("http://{}/v2/{name}", self.host);
        let upload = |(media_type, bytes): (&str, &[u8])| {
            let begun = client.post(format!("{root}/blobs/uploads/")).send().unwrap();
            let place = format!(
                "{}&digest={}",
                begun.headers()["location"].to_str().unwrap(),
                sha256(bytes)
            );
            client.put(place).body(bytes.to_vec()).send().unwrap().error_for_status().unwrap();
            json!({"mediaType": media_type, "digest": sha256(bytes), "size": bytes.len()})
        };
        let (config, layers) = (
            upload(("application/json", b"{}")),
            Vec::from_iter(layers.iter().copied().map(upload)),
        );
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string();
        let put = client
            .put(format!("{root}/manifests/{tag}"))
            .header("content-type", "application/vnd.oci.image.manifest.v1+json");
        put.body(manifest.clone()).send().unwrap().error_for_status().unwrap();
        format!("{tag}@{}", sha256(manifest.as_bytes()))
    }

    /// cosign in `folder`. All but loopback is behind a closed port, as it would ask Sigstore.
    pub fn cosign(folder: &Path, arguments: &[&str]) -> Command {
        let mut cosign = tool("cosign");
        cosign
            .current_dir(folder)
            .args(arguments)
            .env("COSIGN_PASSWORD", "")
            .env("TUF_MIRROR", "http://127.0.0.1:1");
        cosign.env("HTTPS_PROXY", "http://127.0.0.1:1").env("HTTP_PROXY", "http://127.0.0.1:1");
        cosign.env_remove("NO_PROXY").env_remove("no_proxy");
        cosign
    }
}
