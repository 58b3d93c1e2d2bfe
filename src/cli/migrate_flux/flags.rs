//! What the flags of kustomize-controller and helm-controller mean for holdfast.

use serde_json::Value;

use crate::changeset::OwnerKind;
use crate::version::version_of;

pub const ACCOUNT: &str = "--default-service-account";
pub const STRICT: &str = "--strict-substitutions";
const SELECTOR: &str = "--watch-label-selector";
const GATES: &str = "--feature-gates";
const STRICT_GATE: &str = "StrictPostBuildSubstitutions";
const SWITCHES: [&str; 3] =
    ["--no-cross-namespace-refs", "--no-remote-bases", "--insecure-kubeconfig-tls"];
/// Without these, holdfast would do more than Flux does, or tell nobody.
const VALUED: [&str; 2] = [ACCOUNT, "--events-addr"];
/// Those that take a value and that holdfast lacks, with what it does instead.
const LACKING: [(&str, &str); 3] = [
    ("--override-manager", "holdfast undoes the edits of kubectl, and of no other field manager"),
    (
        "--sops-age-secret",
        "holdfast has no keys of its own: give each Kustomization a decryption.secretRef",
    ),
    ("--custom-apply-stage-kinds", "holdfast has fixed stages: order those kinds with sync waves"),
];

#[derive(Debug, Default, PartialEq)]
pub struct Flags {
    /// For `holdfast run`, as `--name=value`.
    pub shared: Vec<String>,
    pub selector: Option<String>,
    /// Why holdfast would act otherwise, a line for each flag.
    pub lacking: Vec<String>,
    /// The feature gates whose effect has not been compared.
    pub gates: Vec<String>,
}

impl Flags {
    pub fn of(deployment: &Value, kind: OwnerKind) -> Self {
        let arguments = arguments(deployment);
        let (mut flags, mut rest) = (Self::default(), arguments.iter().map(String::as_str));
        let takes_value = |name| {
            VALUED.contains(&name)
                || [GATES, SELECTOR].contains(&name)
                || LACKING.iter().any(|it| it.0 == name)
        };
        while let Some(argument) = rest.next() {
            match argument.split_once('=') {
                Some((name, value)) => flags.read(name, value),
                None if takes_value(argument) => {
                    rest.next().into_iter().for_each(|value| flags.read(argument, value))
                }
                None => flags.read(argument, "true"),
            }
        }
        // Flux 2.9 made an unset variable an error.
        let version = version_of(image_of(deployment).1);
        if kind == OwnerKind::Kustomization
            && version.is_some_and(|it| (it.major, it.minor) < (1, 9))
            && !flags.shared.iter().any(|flag| flag.starts_with(STRICT))
        {
            flags.shared.push(format!("{STRICT}=false"));
        }
        flags
    }

    fn read(&mut self, name: &str, value: &str) {
        let is_off =
            |value: &str| matches!(value.trim().to_lowercase().as_str(), "false" | "f" | "0");
        match name {
            _ if VALUED.contains(&name) || SWITCHES.contains(&name) => self.shared.push(format!("{name}={value}")),
            _ if let Some((_, why)) = LACKING.iter().find(|it| it.0 == name && !value.is_empty()) => {
                self.lacking.push(format!("{name}={value}: {why}"));
            }
            "--watch-all-namespaces" if is_off(value) => self.lacking.push(format!(
                "{name}={value}: holdfast serves every namespace, unless --watch-label-selector narrows that"
            )),
            SELECTOR => self.selector = Some(value.to_owned()).filter(|it| !it.is_empty()),
            GATES => {
                for gate in value.split(',').map(str::trim).filter(|gate| !gate.is_empty()) {
                    match gate.split_once('=') {
                        Some((STRICT_GATE, value)) => self.shared.push(format!("{STRICT}={}", !is_off(value))),
                        _ => self.gates.push(gate.into()),
                    }
                }
            }
            _ => {}
        }
    }
}

/// The last part of the image's name, and its tag.
pub fn image_of(deployment: &Value) -> (&str, &str) {
    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
    let last = image.and_then(|it| it.split('@').next()?.rsplit('/').next()).unwrap_or_default();
    last.split_once(':').unwrap_or((last, ""))
}

/// With each `$(NAME)` filled in as the kubelet does, since holdfast's Pod has other variables.
fn arguments(deployment: &Value) -> Vec<String> {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let fill = |argument: String, variable: &Value| {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace" {
            true => &deployment["metadata"]["namespace"],
            false => &variable["value"],
        };
        match variable["name"].as_str().zip(value.as_str()) {
            Some((name, value)) => argument.replace(&format!("$({name})"), value),
            None => argument,
        }
    };
    let variables = container["env"].as_array().into_iter().flatten();
    let written = container["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    written.map(|argument| variables.clone().fold(argument.into(), fill)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flags(line: &str) -> Flags {
        let env = json!([{"name": "HOME_NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        let container = json!({"args": line.split(' ').collect::<Vec<_>>(), "env": env});
        Flags::of(
            &json!({"metadata": {"namespace": "flux"}, "spec": {"template": {"spec": {"containers": [container]}}}}),
            OwnerKind::Kustomization,
        )
    }

    #[test]
    fn flags_are_found_in_either_spelling_and_with_their_variables_filled_in() {
        let found = flags(
            "--log-level info --default-service-account tenant --no-remote-bases --watch-all-namespaces \
             --events-addr=http://events.$(HOME_NS)./ --feature-gates StrictPostBuildSubstitutions=false \
             --concurrent=4 --watch-label-selector",
        );
        let expected = "--default-service-account=tenant --no-remote-bases=true \
                        --events-addr=http://events.flux./ --strict-substitutions=false";
        assert_eq!(
            found,
            Flags { shared: expected.split(' ').map(String::from).collect(), ..Flags::default() }
        );
    }

    #[test]
    fn each_flag_that_holdfast_lacks_is_named() {
        for flag in [
            "--watch-all-namespaces=false",
            "--override-manager=a",
            "--sops-age-secret=a",
            "--custom-apply-stage-kinds=a/B",
        ] {
            assert!(flags(flag).lacking.concat().starts_with(flag), "{flag}");
        }
        assert_eq!(flags("--feature-gates=A=true,B=false").gates, ["A=true", "B=false"]);
    }

    #[test]
    fn a_release_that_lets_unset_variables_pass_needs_a_flag() {
        for (tag, gate, expected) in [
            ("v1.8.5@sha256:0", "", "--strict-substitutions=false"),
            ("v1.8.5", "StrictPostBuildSubstitutions=true", "--strict-substitutions=true"),
            ("v1.9.0", "", ""),
        ] {
            let container = json!({"image": format!("a.test:1/b:{tag}"), "args": [GATES, gate]});
            let deployment = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
            assert_eq!(
                Flags::of(&deployment, OwnerKind::Kustomization).shared.concat(),
                expected,
                "{tag}"
            );
        }
    }
}
