//! The admission policy that keeps Helm from deleting the objects or writing the release.
//!
//! It tells holdfast from Helm by the request: our deletions carry a UID precondition, as the
//! garbage collector's do, and Helm's never do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::retire::RETIRED;
use super::{Error, operators};
use crate::cluster::{self, Address, Client, Mode, OWN_MANAGER, Resource};
use crate::helm::release::{record_address, record_prefix};
use crate::manifest::{Digest, NamespacedName};

const GROUP: &str = "admissionregistration.k8s.io";
pub const POLICY: Resource = Resource::cluster_scoped(
    GROUP,
    "v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
pub const BINDING: Resource = Resource::cluster_scoped(
    GROUP,
    "v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
const LABEL: &str = "holdfast.dev/migration-guard";

/// A server takes a policy up within a second or two.
const PATIENCE: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// Each of a cluster's servers takes it up in its own time.
const PROBES_IN_A_ROW: usize = 3;
/// An expression may have 100,000 characters, and an object's name a few hundred.
const NAMES_PER_EXPRESSION: usize = 200;

pub struct Guard<'a> {
    pub client: &'a Client,
    pub release: &'a NamespacedName,
    pub to: &'a NamespacedName,
}

impl Guard<'_> {
    pub fn name(&self) -> String {
        format!("holdfast-migration.{}.{}", self.release.namespace, self.release.name)
    }

    /// Returns once the server refuses what the policy forbids.
    pub async fn raise(&self, objects: &[Address]) -> Result<(), Error> {
        let names: BTreeSet<_> = objects.iter().map(cel_name).collect();
        // It shows in a refusal, which thereby proves that this very list is in force.
        let edition = format!("guard {}", Digest::of_parts(&names).short());
        let message = format!(
            "Helm release {} is migrated to Kustomization {}; holdfast migrate --purge or --rollback lifts {edition}",
            self.release, self.to
        );
        let binding = json!({"policyName": self.name(), "validationActions": ["Deny"]});
        for (resource, spec) in
            [(POLICY, policy(self.release, objects, &message)), (BINDING, binding)]
        {
            let labels = json!({LABEL: "true", "app.kubernetes.io/part-of": "holdfast"});
            let body = json!({
                "apiVersion": resource.api_version(), "kind": resource.kind,
                "metadata": {"name": self.name(), "labels": labels}, "spec": spec,
            });
            self.client
                .apply(&resource.at("", &self.name()), &body, OWN_MANAGER, Mode::Write)
                .await?;
        }
        let bites = self.probe_until(|refusal| refusal.is_some_and(|it| it.contains(&edition)));
        bites.await?.then_some(()).ok_or(Error::Unguarded)
    }

    pub async fn lift(&self) -> Result<(), cluster::Error> {
        for resource in [BINDING, POLICY] {
            let address = resource.at("", &self.name());
            operators::delete(self.client, &address)
                .await?
                .map_err(|why| operators::in_the_way(&address, &why))?;
        }
        Ok(())
    }

    /// Returns once the server lets Helm write again.
    pub async fn lift_and_wait(&self) -> Result<(), Error> {
        self.lift().await?;
        let stands =
            || Error::Busy(format!("the server still enforces the policy {}", self.name()));
        self.probe_until(|refusal| refusal.is_none()).await?.then_some(()).ok_or_else(stands)
    }

    /// Tries out what Helm does first. `is_awaited` gets the guard's refusal, if there is one.
    async fn probe_until(&self, is_awaited: impl Fn(Option<&str>) -> bool) -> Result<bool, Error> {
        let Address { resource, namespace, name } = record_address(self.release, 0);
        let record = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
        let (deadline, mut in_a_row) = (tokio::time::Instant::now() + PATIENCE, 0);
        while in_a_row < PROBES_IN_A_ROW && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(PROBE_INTERVAL).await;
            let refusal =
                match self.client.create(&resource, &namespace, &record, Mode::DryRun).await {
                    Ok(_) => None,
                    Err(error) if error.to_string().contains(&self.name()) => {
                        Some(error.to_string())
                    }
                    Err(error) if error.refusal().is_some() && !error.is_transient() => None,
                    Err(error) => return Err(error.into()),
                };
            in_a_row = if is_awaited(refusal.as_deref()) { in_a_row + 1 } else { 0 };
        }
        Ok(in_a_row == PROBES_IN_A_ROW)
    }
}

fn cel_name(object: &Address) -> String {
    format!(
        "{}/{}/{}/{}",
        object.resource.group, object.resource.plural, object.namespace, object.name
    )
}

/// Names reach the expressions as JSON strings, which CEL reads alike.
fn policy(release: &NamespacedName, objects: &[Address], message: &str) -> Value {
    let mut by_resource = BTreeMap::<_, BTreeSet<_>>::new();
    for Address { resource, name, .. } in objects {
        by_resource.entry((&resource.group, &resource.plural)).or_default().insert(name);
    }
    let deletions = by_resource.iter().map(|((group, plural), names)| {
        json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "resourceNames": names, "operations": ["DELETE"]})
    });
    let records = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE", "UPDATE", "DELETE"]});

    let prefix = record_prefix(release);
    let variables = [
        ("meta", "request.operation == 'DELETE' ? oldObject.metadata : object.metadata".to_owned()),
        ("place", "has(variables.meta.namespace) ? variables.meta.namespace : ''".into()),
        ("id", "[request.resource.group, request.resource.resource, string(variables.place), string(variables.meta.name)].join('/')".into()),
        // Whoever empties a namespace deletes whole collections, with no precondition.
        ("permitted", "request.operation == 'DELETE' && (request.options.?preconditions.?uid.hasValue() || !has(request.name) || request.name == '')".into()),
        ("retired", format!("request.operation != 'DELETE' && object.metadata.?labels.?owner.orValue('') == '{RETIRED}'")),
        ("record", format!("variables.id.matches({})", json!(format!("^/secrets/{}/{}[0-9]+$", regex::escape(&release.namespace), regex::escape(&prefix))))),
    ];
    let names: Vec<_> = objects.iter().map(cel_name).collect();
    let keeps_objects = names.chunks(NAMES_PER_EXPRESSION).map(|names| {
        format!(
            "request.operation != 'DELETE' || variables.permitted || !(variables.id in {})",
            json!(names)
        )
    });
    let keeps_records = "!variables.record || variables.permitted || variables.retired".to_owned();
    let validation =
        |expression| json!({"expression": expression, "message": message, "reason": "Forbidden"});
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": deletions.chain([records]).collect::<Value>()},
        "variables": variables.map(|(name, expression)| json!({"name": name, "expression": expression})),
        "validations": keeps_objects.chain([keeps_records]).map(validation).collect::<Value>(),
    })
}
