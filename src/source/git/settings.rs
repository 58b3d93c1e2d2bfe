//! The spec of a GitRepository, checked and parsed.

use super::recipe::Recipe;
use crate::api::git_repository::{Provider, Spec, VerifyMode};
use crate::git::Reference;
use crate::net::{Access, Remote};
use crate::source::spec::{given, invalid, needs_workload_identity};
use crate::source::{Fault, Timing};

#[derive(Clone, Debug)]
pub struct Settings {
    pub timing: Timing,
    pub reference: Reference,
    pub recipe: Recipe,
    pub verify: Option<VerifyMode>,
}

impl Settings {
    pub fn parse(spec: &Spec) -> Result<Self, Fault> {
        let remote = Remote::new(&spec.url, Access::default())
            .map_err(|error| invalid(format!("spec.url: {error}")))?;
        check_provider(spec, &remote)?;
        let settings = Self {
            timing: Timing::parse(&spec.interval, spec.timeout.as_ref())?,
            reference: reference(spec).map_err(invalid)?,
            recipe: Recipe::wanted(spec).map_err(invalid)?,
            verify: spec.verification_mode(),
        };
        if settings.verify.is_some_and(|mode| mode != VerifyMode::Head)
            && !settings.reference.is_tag()
        {
            return Err(invalid(
                "spec.verify.mode asks for a signed tag, and spec.ref names no tag",
            ));
        }
        Ok(settings)
    }
}

fn check_provider(spec: &Spec, remote: &Remote) -> Result<(), Fault> {
    match spec.provider {
        Some(Provider::Aws) => Err(needs_workload_identity("spec.provider: aws")),
        Some(Provider::Azure) => Err(needs_workload_identity("spec.provider: azure")),
        _ if spec.service_account_name.is_some() => {
            Err(needs_workload_identity("spec.serviceAccountName"))
        }
        Some(Provider::Github) if spec.secret_ref.is_none() || remote.is_ssh() => {
            Err(invalid("spec.provider: github needs spec.secretRef and an HTTPS URL"))
        }
        _ => Ok(()),
    }
}

fn reference(spec: &Spec) -> Result<Reference, String> {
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
    use crate::source::Cause;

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
