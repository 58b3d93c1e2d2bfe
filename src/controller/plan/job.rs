//! The Job that upgrades one node, in the shape that the upgrade images of k3s and RKE2 rely on.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Options;

use crate::api::plan::rules::{CONTROLLER_LABEL, drain_options, is_pinned};
use crate::api::plan::{Container, Secret, Spec};
use crate::changeset::is_protective;
use crate::manifest::{Digest, Meta};
use crate::node_upgrade::{
    DesiredVersion, NODE_LABEL, Node, PLAN_LABEL, Rules, VERSION_LABEL, plan_label,
};

const EXCLUSIVE_LABEL: &str = "upgrade.cattle.io/exclusive";
const HOSTNAME: &str = "kubernetes.io/hostname";
const NAME_LIMIT: usize = 63;
const RETRIES: u32 = 2;
const DEADLINE_SECONDS: i64 = 900;
const KEPT_SECONDS: i64 = 900;

pub struct JobInput<'a> {
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub rules: &'a Rules,
    pub target: &'a DesiredVersion,
    pub options: &'a Options,
    pub node: &'a Node,
    /// All of the cluster's.
    pub nodes: &'a [&'a Node],
}

impl JobInput<'_> {
    pub fn job(&self) -> Result<Value, String> {
        let kept = KEPT_SECONDS.max(self.rules.delay.num_seconds() + 60).min(i32::MAX.into());
        let deadline = match self.spec.job_active_deadline_secs {
            Some(0) => None,
            Some(seconds @ 1..) => Some(seconds),
            _ => Some(DEADLINE_SECONDS),
        };
        let mut annotations = self.meta.annotations.clone();
        annotations.retain(|key, value| is_passed_on(key, value));
        let template = json!({
            "metadata": {"labels": self.labels(), "annotations": annotations},
            "spec": self.pod()?,
        });
        annotations.insert("upgrade.cattle.io/ttl-seconds-after-finished".into(), kept.to_string());
        Ok(json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name(), "labels": self.labels(), "annotations": annotations},
            "spec": {
                "completions": 1,
                "parallelism": 1,
                "backoffLimit": RETRIES,
                "podReplacementPolicy": "TerminatingOrFailed",
                "activeDeadlineSeconds": deadline,
                "ttlSecondsAfterFinished": kept,
                "template": template,
            },
        }))
    }

    /// It has the node's name up to the first dot, unless two nodes begin alike.
    fn name(&self) -> String {
        let host = |node: &Node| node.name.split('.').next().unwrap_or_default().to_owned();
        let own = host(self.node);
        let is_shared = self.nodes.iter().filter(|node| host(node) == own).count() > 1;
        let node = if is_shared { self.node.name.replace('.', "-") } else { own };
        fit(format!("apply-{}-on-{node}-with-{}", self.meta.name, self.target.hash))
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.meta.labels.clone();
        labels.retain(|key, value| is_passed_on(key, value));
        labels.extend([
            (CONTROLLER_LABEL.into(), "holdfast".into()),
            (EXCLUSIVE_LABEL.into(), self.spec.exclusive.to_string()),
            (NODE_LABEL.into(), self.node.name.clone()),
            (PLAN_LABEL.into(), self.meta.name.to_string()),
            (VERSION_LABEL.into(), self.target.version.clone()),
            (plan_label(&self.meta.name), self.target.hash.clone()),
        ]);
        labels
    }

    fn pod(&self) -> Result<Value, String> {
        let spec = self.spec;
        let cordon = json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"});
        let privileged = json!({"privileged": true, "capabilities": {"add": ["CAP_SYS_BOOT"]}});
        let prepare = spec.prepare.as_ref().map(|it| self.container("prepare", it, Value::Null));
        Ok(json!({
            "hostIPC": true,
            "hostPID": true,
            "hostNetwork": true,
            "dnsPolicy": "ClusterFirstWithHostNet",
            "restartPolicy": "Never",
            "serviceAccountName": spec.service_account_name,
            "priorityClassName": spec.priority_class_name,
            "imagePullSecrets": spec.image_pull_secrets,
            "affinity": self.affinity(),
            "tolerations": std::iter::once(&cordon).chain(&spec.tolerations).collect::<Vec<_>>(),
            "volumes": self.volumes(),
            "initContainers": prepare.into_iter().chain(self.kubectl()?).collect::<Vec<_>>(),
            "containers": [self.container("upgrade", &spec.upgrade, privileged)],
        }))
    }

    fn affinity(&self) -> Value {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let is =
            |key: &str, value: &str| json!([{"key": key, "operator": "In", "values": [value]}]);
        let this_node = json!({
            "matchExpressions": self.node.hostname().map(|hostname| is(HOSTNAME, hostname)),
            "matchFields": is("metadata.name", &self.node.name),
        });
        let others = if self.spec.exclusive {
            is(EXCLUSIVE_LABEL, "true")
        } else {
            is(PLAN_LABEL, &self.meta.name)
        };
        json!({
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [this_node]}},
            "podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchExpressions": others}, "topologyKey": HOSTNAME}]},
        })
    }

    fn volumes(&self) -> Vec<Value> {
        let fact =
            |name| json!({"path": name, "fieldRef": {"fieldPath": format!("metadata.{name}")}});
        let own = [
            json!({"name": "host-root", "hostPath": {"path": "/", "type": "Directory"}}),
            json!({"name": "pod-info", "downwardAPI": {"items": [fact("labels"), fact("annotations")]}}),
        ];
        let secrets = self.spec.secrets.iter().map(|it| {
            let secret =
                json!({"secretName": it.name, "defaultMode": it.default_mode, "optional": it.ignore_updates});
            json!({"name": volume_name(it), "secret": secret})
        });
        let containers = std::iter::once(&self.spec.upgrade).chain(&self.spec.prepare);
        let paths = containers.flat_map(|container| &container.volumes);
        let paths = paths.map(|it| json!({"name": it.name, "hostPath": {"path": it.source}}));
        let mut volumes = Vec::new();
        for volume in own.into_iter().chain(secrets).chain(paths) {
            if !volumes.contains(&volume) {
                volumes.push(volume);
            }
        }
        volumes
    }

    /// The container that drains or cordons.
    fn kubectl(&self) -> Result<Option<Value>, String> {
        let (verb, options) = match &self.spec.drain {
            Some(drain) => ("drain", drain_options(drain)?),
            None if self.spec.cordon => ("cordon", Vec::new()),
            None => return Ok(None),
        };
        let image = if self.is_windows() {
            let image = self.options.plan_windows_kubectl_image.as_ref();
            image.ok_or("a Windows node needs --plan-windows-kubectl-image")?
        } else {
            &self.options.plan_kubectl_image
        };
        let container = Container {
            image: if is_pinned(image) { image.clone() } else { format!("{image}:latest") },
            args: [verb.into(), self.node.name.clone()].into_iter().chain(options).collect(),
            volumes: self.spec.upgrade.volumes.clone(),
            ..Container::default()
        };
        Ok(Some(self.container(verb, &container, Value::Null)))
    }

    fn container(&self, name: &str, container: &Container, security: Value) -> Value {
        let host_process = json!({"windowsOptions": {"hostProcess": true, "runAsUserName": r"NT AUTHORITY\SYSTEM"}});
        let security = if self.is_windows() { host_process } else { security };
        let Container { image, command, args, env_from, security_context, .. } = container;
        json!({
            "name": name,
            "image": if is_pinned(image) { image.clone() } else { format!("{image}:{}", self.target.version) },
            "imagePullPolicy": "IfNotPresent",
            "command": command,
            "args": args,
            "env": self.environment(container),
            "envFrom": env_from,
            "volumeMounts": self.mounts(container),
            "securityContext": security_context.as_ref().unwrap_or(&security),
        })
    }

    fn environment(&self, container: &Container) -> Vec<Value> {
        let name = |suffix| format!("SYSTEM_UPGRADE_{suffix}");
        let pod = [
            ("NODE_NAME", "spec.nodeName"),
            ("POD_NAME", "metadata.name"),
            ("POD_UID", "metadata.uid"),
        ]
        .map(
            |(it, path)| json!({"name": name(it), "valueFrom": {"fieldRef": {"fieldPath": path}}}),
        );
        let plan = [
            ("PLAN_NAME", self.meta.name.as_str()),
            ("PLAN_LATEST_HASH", &self.target.hash),
            ("PLAN_LATEST_VERSION", &self.target.version),
        ];
        let plan = plan.map(|(it, value)| json!({"name": name(it), "value": value}));
        pod.into_iter().chain(container.envs.clone()).chain(plan).collect()
    }

    fn mounts(&self, container: &Container) -> Vec<Value> {
        let own = [
            json!({"name": "host-root", "mountPath": "/host"}),
            json!({"name": "pod-info", "mountPath": "/run/system-upgrade/pod", "readOnly": true}),
        ];
        let secrets = self.spec.secrets.iter().map(|secret| {
            let path = match if secret.path.is_empty() { &secret.name } else { &secret.path } {
                absolute if absolute.starts_with('/') => absolute.clone(),
                relative => format!("/run/system-upgrade/secrets/{relative}"),
            };
            json!({"name": volume_name(secret), "mountPath": path, "readOnly": true})
        });
        let paths = container.volumes.iter();
        let paths = paths.map(|it| json!({"name": it.name, "mountPath": it.destination}));
        own.into_iter().chain(secrets).chain(paths).collect()
    }

    fn is_windows(&self) -> bool {
        self.node.label("kubernetes.io/os") == Some("windows")
    }
}

/// A Job with the Plan's ownership labels would pass for an object from Git, and one
/// with its keep could not be replaced.
fn is_passed_on(key: &str, value: &str) -> bool {
    !is_protective(key, value)
        && !["cattle.io/", "kubectl.kubernetes.io/", "fluxcd.io/"]
            .iter()
            .any(|group| key.contains(group))
}

fn volume_name(secret: &Secret) -> String {
    fit(format!("secret-{}", secret.name.replace('.', "-")))
}

/// Cuts a name that is too long, and ends it with a digest of the whole.
fn fit(name: String) -> String {
    if name.len() <= NAME_LIMIT {
        return name;
    }
    let mut start: String = name.chars().take(NAME_LIMIT - 6).collect();
    if !start.ends_with(|last: char| last.is_ascii_alphanumeric()) {
        start.pop();
    }
    format!("{start}-{}", Digest::of(name).hex()).chars().take(NAME_LIMIT).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_and_never_ends_its_first_part_in_punctuation() {
        let plain = "a".repeat(64);
        assert_eq!(fit(plain), format!("{}-ffe05", "a".repeat(57)));
        let dashed = format!("{}-{}", "a".repeat(56), "b".repeat(9));
        let digest = Digest::of(&dashed).hex();
        assert_eq!(fit(dashed), format!("{}-{}", "a".repeat(56), &digest[..6]));
        assert_eq!(fit("a".repeat(63)), "a".repeat(63));
    }

    #[test]
    fn a_registry_port_is_no_tag() {
        assert!(!is_pinned("registry.example:5000/k3s-upgrade"));
        assert!(is_pinned("registry.example:5000/k3s-upgrade:v1") && is_pinned("up@sha256:00"));
    }

    #[test]
    fn each_drain_field_becomes_its_kubectl_option() {
        let spared = "--pod-selector !upgrade.cattle.io/controller";
        for (drain, expected) in [
            (json!({}), format!("{spared} --ignore-daemonsets --delete-emptydir-data")),
            (
                json!({"ignoreDaemonSets": false, "deleteLocalData": false, "timeout": 90_000_000_000_u64}),
                format!("{spared} --timeout 1m30s"),
            ),
            (
                json!({
                    "ignoreDaemonSets": false, "deleteEmptydirData": false, "force": true, "timeout": "5m",
                    "gracePeriod": 0, "disableEviction": true, "skipWaitForDeleteTimeout": 60,
                    "podSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["b", "a"]}]},
                }),
                "--pod-selector app notin (a,b),!upgrade.cattle.io/controller --force --timeout 5m \
                 --grace-period 0 --disable-eviction=true --skip-wait-for-delete-timeout 60"
                    .into(),
            ),
        ] {
            let options = drain_options(&serde_json::from_value(drain).unwrap()).unwrap();
            assert_eq!(options.join(" "), expected);
        }
    }
}
