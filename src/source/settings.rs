//! The spec of a GitRepository, checked and parsed.

use std::time::Duration;

use super::fault::{Cause, Fault};
use super::recipe::Recipe;
use crate::api::git_repository::{Provider, Spec, VerifyMode};
use crate::git::Reference;
use crate::net::{Access, Remote};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Settings {
    pub interval: Duration,
    pub timeout: Duration,
    pub reference: Reference,
    pub recipe: Recipe,
    pub verify: Option<VerifyMode>,
}

impl Settings {
    pub fn parse(spec: &Spec) -> Result<Self, Fault> {
        Self::check(spec).map_err(|message| Cause::Spec.because(message))
    }

    fn check(spec: &Spec) -> Result<Self, String> {
        let remote = Remote::new(&spec.url, Access::default())
            .map_err(|error| format!("spec.url: {error}"))?;
        check_provider(spec, &remote)?;
        let timeout = spec.timeout.as_ref().map(|timeout| timeout.positive("spec.timeout"));
        let settings = Self {
            interval: spec.interval.period("spec.interval")?.max(SHORTEST_INTERVAL),
            timeout: timeout.transpose()?.unwrap_or(DEFAULT_TIMEOUT),
            reference: reference(spec)?,
            recipe: Recipe::wanted(spec)?,
            verify: spec.verify.as_ref().map(|verify| match verify.mode {
                None | Some(VerifyMode::LowercaseHead) => VerifyMode::Head,
                Some(mode) => mode,
            }),
        };
        if settings.verify.is_some_and(|mode| mode != VerifyMode::Head)
            && !settings.reference.is_tag()
        {
            return Err("spec.verify.mode asks for a signed tag, and spec.ref names no tag".into());
        }
        Ok(settings)
    }
}

fn check_provider(spec: &Spec, remote: &Remote) -> Result<(), String> {
    let unsupported = |field| {
        format!(
            "{field} is not supported: use spec.secretRef, as holdfast has no workload identity"
        )
    };
    match spec.provider {
        Some(Provider::Aws) => Err(unsupported("spec.provider: aws")),
        Some(Provider::Azure) => Err(unsupported("spec.provider: azure")),
        _ if spec.service_account_name.is_some() => Err(unsupported("spec.serviceAccountName")),
        Some(Provider::Github) if spec.secret_ref.is_none() || remote.is_ssh() => {
            Err("spec.provider: github needs spec.secretRef and an HTTPS URL".into())
        }
        _ => Ok(()),
    }
}

fn reference(spec: &Spec) -> Result<Reference, String> {
    fn given(field: &Option<String>) -> Option<&str> {
        field.as_deref().map(str::trim).filter(|text| !text.is_empty())
    }
    let wanted = spec.reference.clone().unwrap_or_default();
    let branch = given(&wanted.branch);
    let (field, parsed) = None
        .or_else(|| Some(("commit", Reference::commit(given(&wanted.commit)?, branch))))
        .or_else(|| Some(("name", Reference::name(given(&wanted.name)?))))
        .or_else(|| Some(("semver", Reference::semver(given(&wanted.semver)?))))
        .or_else(|| Some(("tag", Reference::tag(given(&wanted.tag)?))))
        .unwrap_or_else(|| ("branch", Reference::branch(branch.unwrap_or("master"))));
    parsed.map_err(|error| format!("spec.ref.{field}: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(fields: Value) -> Result<Settings, Fault> {
        let mut spec = json!({"url": "https://git.example/repo", "interval": "1m"});
        json_patch::merge(&mut spec, &fields);
        Settings::parse(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn the_first_field_of_ref_that_is_set_decides() {
        let id = "a".repeat(40);
        let mut all =
            json!({"commit": id, "name": "refs/n", "semver": "1.x", "tag": "t", "branch": "b"});
        for (field, expected) in [
            ("commit", Reference::commit(&id, Some("b"))),
            ("name", Reference::name("refs/n")),
            ("semver", Reference::semver("1.x")),
            ("tag", Reference::tag("t")),
            ("branch", Reference::branch("b")),
            ("branch", Reference::branch("master")),
        ] {
            assert_eq!(parse(json!({"ref": all})).unwrap().reference, expected.unwrap());
            all[field] = "".into();
        }
    }

    #[test]
    fn a_field_that_cannot_work_is_refused_by_name() {
        let keys = json!({"name": "keys"});
        for (fields, name) in [
            (json!({"url": "https://"}), "spec.url: "),
            (json!({"interval": "5"}), "spec.interval: "),
            (json!({"timeout": "soon"}), "spec.timeout: "),
            (json!({"ref": {"commit": "abc1234"}}), "spec.ref.commit: "),
            (json!({"ref": {"semver": "latest"}}), "spec.ref.semver: "),
            (json!({"ref": {"branch": "a b\nc"}}), "spec.ref.branch: "),
            (json!({"provider": "aws"}), "spec.provider: aws is not supported"),
            (json!({"provider": "github"}), "spec.provider: github needs"),
            (json!({"serviceAccountName": "a"}), "spec.serviceAccountName is not supported"),
            (json!({"verify": {"mode": "Tag", "secretRef": keys}}), "spec.verify.mode "),
            (json!({"sparseCheckout": ["a", "../b"]}), "spec.sparseCheckout: "),
            (json!({"include": [{"repository": keys, "toPath": ".."}]}), "spec.include: "),
        ] {
            let Fault { cause, message } = parse(fields).unwrap_err();
            assert!(cause == Cause::Spec && message.starts_with(name), "{message}");
        }
    }
}
