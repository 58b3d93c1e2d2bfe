use crate::support::*;

#[test]
fn each_save_is_applied_and_half_a_save_deletes_nothing() {
    let t = Scenario::sharded();
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]).put("app/b.yaml", [t.config_map("b", "1")]);
    let watch = Daemon::start(&mut t.local("apply", &["--watch", "--prune"]));
    let wait_for = |words: &str| {
        eventually(words, || if watch.log().contains(words) { Ok(()) } else { Err(watch.log()) })
    };
    wait_for("2 created");
    let b = t.object("ConfigMap", "b").pin();

    t.repo.write("app/b.yaml", "");
    wait_for("b.yaml is empty");
    t.repo.write("app/b.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: \"b");
    wait_for("b.yaml:3");
    t.repo.put("app/b.yaml", [t.config_map("b", "2")]);
    b.wait_field("/data/value", "2");
    b.assert_survives();

    t.repo.remove("app/b.yaml");
    b.wait_gone();
}
