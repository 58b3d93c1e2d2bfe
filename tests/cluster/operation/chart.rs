//! The options of `holdfast install`, and the Helm chart that must render the same.

use super::CONFIG;
use crate::support::*;

/// In one order and style, and without the Namespace, which Helm makes itself.
fn normalized(yaml: &str) -> Vec<String> {
    let dir = scratch_dir();
    std::fs::write(dir.join("all.yaml"), yaml).unwrap();
    std::fs::write(dir.join("kustomization.yaml"), "resources: [all.yaml]").unwrap();
    let built = tool("kustomize").arg("build").arg(dir).ok();
    let objects = built.split("---\n").filter(|object| !object.contains("\nkind: Namespace\n"));
    objects.map(String::from).collect()
}

#[test]
fn chart_renders_what_install_exports() {
    let options = "-n gitops --image example.com/h:2 --replicas 2 --requests cpu=1,memory=1Gi \
                   --limits cpu=1500m --multi-tenant -- --concurrency 16 --watch-label-selector=a=b,!c";
    let values = json!({
        "image": "example.com/h:2", "replicas": 2, "multiTenant": true,
        "resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "1500m"}},
        "flags": ["--concurrency", "16", "--watch-label-selector=a=b,!c"],
    });
    let as_flag = json!({"multiTenant": true, "flags": ["--multi-tenant", "--concurrency=2"]});
    for (options, namespace, values) in [
        ("", "holdfast-system", json!({})),
        (options, "gitops", values),
        ("--multi-tenant -- --multi-tenant --concurrency=2", "holdfast-system", as_flag),
    ] {
        let exported =
            holdfast().args(["install", "--export"]).args(options.split_whitespace()).ok();
        assert_eq!(exported.contains("holdfast-system"), namespace == "holdfast-system");
        let file = scratch_dir().join("values.json");
        std::fs::write(&file, values.to_string()).unwrap();
        for helm in ["helm", "helm3"] {
            let mut template = tool(helm);
            template.args(["template", "any", &format!("{CONFIG}/chart"), "--include-crds"]);
            let rendered = template.args(["-n", namespace, "-f"]).arg(&file).ok();
            assert_eq!(normalized(&rendered), normalized(&exported), "{helm} {options}");
        }
    }
}

#[test]
fn option_that_would_break_the_pod_is_refused() {
    for (options, complaint) in [
        ("-- --concurency 2", "--concurency"),
        ("-- --concurrency 0", "--concurrency"),
        ("-- --listen :9090", "--listen"),
        ("-- --webhook-listen :8080", "--listen has that port"),
        ("--replicas 2 -- --leader-elect=false", "every replica would write"),
        ("--requests memory=1700M", "over its limit of 1536Mi"),
        ("--requests cpu=1 --limits cpu=900m", "over its limit of 900m"),
        ("--multi-tenant -- --enable-helm", "cannot be used with"),
        ("-- --help", "--help"),
        ("--limits memory=2GB", "memory=256Mi"),
        ("--requests ram=1Gi", "memory=256Mi"),
        ("-n Upper", "lowercase"),
    ] {
        let refusal = holdfast().args(["install", "--export"]).args(options.split(' ')).fails();
        assert_contains(&refusal, &[complaint]);
    }
    let fine = "--requests cpu=700m --limits cpu=0.7 -- --webhook-listen [::1]:8080";
    assert_contains(
        &holdfast().args(["install", "--export"]).args(fine.split(' ')).ok(),
        &["700m"],
    );
}

#[test]
fn api_server_admits_the_pod_as_restricted_and_would_refuse_a_laxer_one() {
    let api = &Cluster::shared().api;
    let deployment = api.object("Deployment", "holdfast-system", "holdfast").get();
    let mut pod =
        json!({"metadata": {"name": "trial"}, "spec": deployment["spec"]["template"]["spec"]});
    let path = "/api/v1/namespaces/holdfast-system/pods?dryRun=All";
    api.request("POST", path, Some(("json", &pod))).unwrap();
    pod["spec"]["securityContext"]["seccompProfile"].take();
    let refusal = api.request("POST", path, Some(("json", &pod))).unwrap_err();
    assert_contains(&refusal.message, &["violates PodSecurity", "restricted"]);
}
