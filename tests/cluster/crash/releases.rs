//! An install, an upgrade, and an upgrade that fails and is rolled back.

use super::*;

/// Each render makes another, so a second render of one revision would show.
const TOKEN: (&str, &str) = (
    "templates/token.yaml",
    "{apiVersion: v1, kind: Secret, metadata: {name: '{{ .Release.Name }}'}, stringData: {token: '{{ randAlpha 16 }}'}}",
);

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Install,
    Upgrade,
    Rollback,
}

struct Releases<const CHANGE: u8> {
    t: Scenario,
    generation: usize,
    /// The object that every revision has, once it has been seen.
    lasting: Option<Pinned>,
}

impl<const CHANGE: u8> Releases<CHANGE> {
    fn is(change: Change) -> bool {
        CHANGE == change as u8
    }

    fn name(&self) -> String {
        if Self::is(Change::Install) { format!("web-{}", self.generation) } else { "web".into() }
    }

    /// The generation whose objects the release is to end up with.
    fn in_force(&self) -> usize {
        if Self::is(Change::Rollback) { 1 } else { self.generation }
    }

    fn fails(&self) -> bool {
        self.in_force() != self.generation
    }
}

impl<const CHANGE: u8> Lane for Releases<CHANGE> {
    fn new(t: Scenario) -> Self {
        t.push_chart("1.0.0", &[TOKEN]);
        let mut lane = Self { t, generation: 0, lasting: None };
        lane.commit();
        lane
    }

    fn scenario(&self) -> &Scenario {
        &self.t
    }

    fn commit(&mut self) {
        self.generation += 1;
        let (t, name, value) = (&self.t, self.name(), self.generation.to_string());
        let hook = annotated(
            t.config_map(&format!("hook-{name}"), &value),
            "helm.sh/hook",
            "post-install,post-upgrade,post-rollback",
        );
        let mut all = vec![
            t.config_map(&name, &value),
            t.config_map(&format!("brief-{value}"), &value),
            hook,
        ];
        // It is applied, and is never healthy.
        all.extend(self.fails().then(|| t.service("web", json!({"type": "LoadBalancer"}))));
        let failed =
            json!([{"apiVersion": "v1", "kind": "Service", "current": "false", "failed": "true"}]);
        let spec = json!({"maxHistory": 3, "healthCheckExprs": failed, "upgrade": {"remediation": {"remediateLastFailure": true}}});
        t.release(&name, merged(spec, objects(all)));
    }

    fn check(&mut self) {
        let object = self.t.object("ConfigMap", &self.name());
        match self.lasting.as_ref().filter(|it| it.path == object.path) {
            Some(lasting) => drop(lasting.assert_survives()),
            None => self.lasting = object.exists().then(|| object.pin()),
        }
    }

    fn converged(&mut self) -> Result<(), String> {
        self.check();
        let (t, name, value) = (&self.t, self.name(), self.in_force().to_string());
        let release = t.object("HelmRelease", &name).get();
        let (status, ready) = (&release["status"], condition(&release, "Ready"));
        let has_ended = match self.fails() {
            true => ready["reason"] == "RollbackSucceeded" && status["upgradeFailures"] == 1,
            false => ready["status"] == "True",
        };
        let mut records = t.api.list("Secret", &t.ns);
        records.retain(|it| it["metadata"]["labels"]["name"] == *name);
        let statuses =
            Vec::from_iter(records.iter().map(|it| text(&it["metadata"]["labels"]["status"])));
        let is_settled = statuses.iter().filter(|it| **it == "deployed").count() == 1
            && statuses.len() <= 3
            && !statuses.iter().any(|it| it.starts_with("pending"));
        let entries = status["inventory"]["entries"].as_array().map_or(0, Vec::len);
        if !has_ended
            || !is_settled
            || entries != 3
            || ready["observedGeneration"] != release["metadata"]["generation"]
        {
            return Err(format!("{}/{name} has {statuses:?}: {status}", t.ns));
        }
        let stored = t.tool("helm", &["get", "manifest", &name]).ok();
        let token = t.object("Secret", &name).get()["data"]["token"].take();
        let token =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text(&token)).unwrap();
        assert_contains(&stored, &[&String::from_utf8_lossy(&token)]);
        assert_eq!(
            [t.value_of(&name), t.value_of(&format!("hook-{name}"))],
            [value.as_str(); 2],
            "{}",
            t.ns
        );
        let briefs = t
            .api
            .list("ConfigMap", &t.ns)
            .into_iter()
            .filter(|it| text(&it["metadata"]["name"]).starts_with("brief-"));
        assert_eq!(
            briefs.count(),
            if Self::is(Change::Install) { self.generation } else { 1 },
            "{}",
            t.ns
        );
        assert!(!t.object("Service", "web").exists());
        Ok(())
    }
}

#[test]
fn crash_after_any_write_of_an_install_loses_nothing() {
    crash_after_every_write::<Releases<{ Change::Install as u8 }>>(|_| {}, Holdfast::restart);
}

#[test]
fn crash_after_any_write_of_an_upgrade_loses_nothing() {
    crash_after_every_write::<Releases<{ Change::Upgrade as u8 }>>(|_| {}, Holdfast::restart);
}

#[test]
fn crash_after_any_write_of_an_upgrade_loses_nothing_on_later_values() {
    crash_after_every_write::<Releases<{ Change::Upgrade as u8 }>>(Lane::commit, Holdfast::restart);
}

#[test]
fn crash_after_any_write_of_a_failed_upgrade_and_its_rollback_loses_nothing() {
    crash_after_every_write::<Releases<{ Change::Rollback as u8 }>>(|_| {}, Holdfast::restart);
}

#[test]
fn any_request_of_an_upgrade_may_lose_its_connection_after_it_took_effect() {
    fail_every_request::<Releases<{ Change::Upgrade as u8 }>>(Verdict::DropAnswer);
}
