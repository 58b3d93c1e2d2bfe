use super::announced;
use crate::support::*;

#[test]
fn diff_shows_each_kind_of_change_masks_secrets_and_writes_nothing() {
    let t = Scenario::sharded();
    let secret = |value| t.secret("secret", json!({"same": "unchanging", "word": value}));
    let put = |value, more: Value| {
        t.repo.put(
            "app/all.yaml",
            [t.config_map("edited", "1"), t.immutable("frozen", value), secret(value), more],
        )
    };
    put("first-value", t.config_map("old", "1"));
    t.local("apply", &[]).ok();
    assert_eq!(t.local("diff", &[]).ok(), "No differences.\n");
    t.object("ConfigMap", "edited").patch(json!({"data": {"extra": "by hand"}}));
    t.api.apply(&t.config_map("found", "1"));

    let elsewhere = format!("{}-new", t.ns);
    let inside = merged(t.config_map("inside", "1"), json!({"metadata": {"namespace": elsewhere}}));
    put("second-value", t.config_map("found", "1"));
    t.repo.put(
        "app/new.yaml",
        [
            namespace(&elsewhere),
            inside,
            t.widget_crd("Namespaced", &["v1"]),
            t.widget("v1", "widget"),
        ],
    );
    let proxy = Proxy::start(&t.cluster);
    let kubeconfig = scratch_dir().join("kubeconfig");
    std::fs::write(
        &kubeconfig,
        t.cluster.kubeconfig_for("holdfast-system", "holdfast", proxy.url()),
    )
    .unwrap();
    let diff = || {
        let mut diff = t.local("diff", &["--prune", "--force"]);
        diff.env("KUBECONFIG", &kubeconfig);
        diff
    };

    let expected = [
        "adopt found",
        "create inside",
        &format!("create {elsewhere}"),
        "create widget",
        &format!("create widgets.{}", t.group()),
        "prune old",
        "recreate frozen",
        "update edited",
        "update secret",
    ];
    assert_eq!(announced(&mut diff()), (expected.map(String::from).into(), 1));
    let shown = diff().env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").run().stdout;
    assert_contains(&shown, &["\x1b[31m-  extra: by hand", "word: '*** (after)'", "same: '***'"]);
    assert!(!shown.contains("unchanging") && !shown.contains("c2Vjb25kLXZhbHVl"), "{shown}");
    let refused = t.local("diff", &[]).run();
    assert_eq!(refused.code, Some(2));
    assert_contains(&refused.stderr, &["frozen", "immutable"]);
    let writes: Vec<_> = proxy.take_calls().into_iter().filter(Call::is_write).collect();
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn diff_against_a_revision_needs_no_cluster() {
    let repo = Repo::init(&scratch_dir().join("repo"));
    let object = |kind: &str, name: &str, rest| {
        merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), rest)
    };
    let map = |name, value: &str| object("ConfigMap", name, json!({"data": {"value": value}}));
    let encrypted = |text: &str| {
        object("Secret", "sealed", json!({"stringData": {"a": text}, "sops": {"mac": text}}))
    };
    let hook = annotated(map("hook", "1"), "helm.sh/hook", "pre-upgrade");
    repo.put("app/kustomization.yaml", [json!({"resources": ["../base"]})]);
    repo.put("base/kustomization.yaml", [json!({"resources": ["all.yaml"]})]);
    let kept = annotated(map("kept", "1"), KEEP, "keep");
    repo.put(
        "base/all.yaml",
        [map("a", "1"), map("old", "1"), kept, encrypted("ENC[1]"), hook.clone()],
    )
    .commit();
    let diff = |path, revision| {
        let mut diff = holdfast();
        diff.current_dir(&repo.dir).args(["diff", path, "--against", revision]);
        diff
    };
    assert_eq!(diff("app", "HEAD").ok(), "No differences.\n");

    repo.put("base/all.yaml", [map("a", "2"), map("new", "1"), encrypted("ENC[2]"), hook]);
    repo.put("added/a.yaml", [map("a", "1")]);
    let status = repo.git(&["status", "--short"]);
    let expected = ["create new", "prune old", "release kept", "update a", "update sealed"];
    assert_eq!(announced(&mut diff("app", "master")), (expected.map(String::from).into(), 1));
    let shown = diff("app", "HEAD").run().stdout;
    assert_contains(
        &shown,
        &["-  value: \"1\"\n+  value: \"2\"", "run pre-upgrade hook ConfigMap/hook"],
    );
    assert!(!shown.contains("decrypt") && !shown.contains("ENC["), "{shown}");
    assert_eq!(announced(&mut diff("added", "HEAD")).0, ["create a"]);
    assert_contains(&diff("app", "nowhere").fails(), &["\"nowhere\" is not a revision"]);
    assert_eq!(repo.git(&["status", "--short"]), status);
}

#[test]
fn diff_against_a_revision_holds_a_namespace_for_what_is_in_it() {
    let repo = Repo::init(&scratch_dir().join("repo"));
    let object = |kind: &str, name: &str, namespace: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    repo.put("app/stays.yaml", [object("ConfigMap", "stays", "used")]);
    repo.put("app/namespaces.yaml", ["stored", "used", "emptied"].map(namespace));
    repo.put(
        "app/goes.yaml",
        [object("PersistentVolumeClaim", "data", "stored"), object("ConfigMap", "goes", "emptied")],
    )
    .commit();
    repo.remove("app/namespaces.yaml").remove("app/goes.yaml");
    let mut diff = holdfast();
    diff.current_dir(&repo.dir).args(["diff", "app", "--against", "HEAD"]);
    assert_eq!(
        announced(&mut diff).0,
        ["hold data", "hold stored", "hold used", "prune emptied", "prune goes"]
    );
}
