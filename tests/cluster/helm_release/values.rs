//! `values`, `valuesFrom`, post-renderers and `commonMetadata`.

use super::*;

const ECHO: (&str, &str) = (
    "templates/echo.yaml",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: echo}, data: {value: {{ toJson .Values | quote }}, size: '{{ .Values.size }}'}}",
);

fn echoed(t: &Scenario) -> Value {
    serde_json::from_str(text(&t.value_of("echo"))).unwrap()
}

#[test]
fn references_merge_in_order_and_an_edit_of_one_is_an_upgrade() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[ECHO, ("values.yaml", "gone: 1\nmap: {chart: 1}\nlist: [chart]\n")]);
    let file = "\u{feff}map: {first: yes}\r\nlist: [first]\r\ngone: null\r\n";
    let first = t.api.apply(&t.manifest(
        "v1",
        "ConfigMap",
        "first",
        json!({"data": {"values.yaml": file}}),
    ));
    t.api.apply(
        &t.secret("second", json!({"size": "20000000", "hosts": "{a,b}", "password": "a,b=c"})),
    );
    let secret = |key: &str, rest| {
        merged(
            json!({"kind": "Secret", "name": "second", "valuesKey": key, "targetPath": key}),
            rest,
        )
    };
    let from = json!([
            {"kind": "ConfigMap", "name": "first"},
            {"kind": "ConfigMap", "name": "absent", "optional": true},
            secret("absent", json!({"optional": true})),
            secret("password", json!({"literal": true, "targetPath": "auth.password"})),
    secret("size", json!({})),
            secret("hosts", json!({"targetPath": r"dotted\.key[1]"})),

        ]);
    let web = t.install("web", json!({"valuesFrom": from, "values": {"map": {"inline": 1}, "auth": {"password": "inline"}}}));
    assert_eq!(
        echoed(&t),
        json!({
            "map": {"chart": 1, "first": true, "inline": 1}, "list": ["first"], "size": 20000000,
            "dotted.key": [null, ["a", "b"]], "auth": {"password": "a,b=c"},
        })
    );
    assert_eq!(t.object("ConfigMap", "echo").get()["data"]["size"], "20000000");

    first.patch(json!({"data": {"values.yaml": "list: [edited]"}}));
    web.wait_revision(2);
    assert_eq!(
        (echoed(&t)["list"].take(), echoed(&t)["gone"].take()),
        (json!(["edited"]), json!(1))
    );
}

#[test]
fn preserved_values_outlast_their_place_in_the_spec() {
    let t = Scenario::new();
    t.push_chart("1.0.0", &[ECHO]);
    let web = t.install("web", json!({"values": {"a": 1}, "upgrade": {"preserveValues": true}}));
    web.upgrade(json!({"values": {"a": null, "b": 2}}));
    assert_eq!(echoed(&t), json!({"a": 1, "b": 2}));
    web.reconcile();
    assert_eq!(t.history("web").len(), 2);
}

#[test]
fn post_renderers_change_objects_and_hooks_and_common_metadata_only_the_top() {
    let t = Scenario::new();
    let patch = json!([{"op": "replace", "path": "/data/value", "value": "patched"}]).to_string();
    let renderers = json!([
        {"kustomize": {"patches": [{"target": {"kind": "ConfigMap"}, "patch": patch}]}},
        {"kustomize": {"images": [{"name": "example.com/app", "newTag": "2"}]}},
    ]);
    let hook = annotated(t.config_map("hook", "1"), "helm.sh/hook", "pre-install,pre-upgrade");
    let spec = json!({"postRenderers": renderers, "commonMetadata": {"labels": {"team": "a"}}});
    let web = t.install("web", merged(spec, objects([t.config_map("a", "1"), t.web(0), hook])));
    let deployment = t.object("Deployment", "web").get();
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "example.com/app:2"
    );
    assert_eq!(deployment["metadata"]["labels"]["team"], "a");
    assert_eq!(deployment["spec"]["template"]["metadata"]["labels"], json!({"app": "web"}));
    assert_eq!([t.value_of("a"), t.value_of("hook")], ["patched", "patched"]);
    let stored = t.tool("helm", &["get", "manifest", "web"]).ok();
    assert!(
        stored.contains("# Source: web/templates/objects.yaml") && !stored.contains("holdfast.dev"),
        "{stored}"
    );

    web.upgrade(json!({"postRenderStrategy": "nohooks", "commonMetadata": null}));
    assert_eq!([t.value_of("a"), t.value_of("hook")], ["patched", "1"]);
    assert_eq!(t.object("Deployment", "web").get()["metadata"]["labels"]["team"], Value::Null);
}
