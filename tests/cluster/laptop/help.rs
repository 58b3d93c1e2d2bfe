use crate::support::*;

fn commands() -> Vec<String> {
    let help = holdfast().arg("--help").ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = rows.filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(String::from).collect()
}

#[test]
fn help_of_every_command_has_an_example() {
    let commands = commands();
    assert!(commands.contains(&"diff".into()), "{commands:?}");
    for command in commands {
        let help = holdfast().args([&command, "--help"]).ok();
        let examples = help.split_once("\nExample").map_or("", |(_, rest)| rest);
        assert!(examples.contains(&format!("holdfast {command}")), "{help}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let ask = r#"COMP_WORDS=(holdfast "$@"); COMP_CWORD=$#
        _holdfast holdfast "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let script = scratch_dir().join("complete");
    std::fs::write(&script, holdfast().args(["completions", "bash"]).ok() + ask).unwrap();
    let complete = |words: &[&str]| tool("bash").arg(&script).args(words).ok();
    assert_eq!(complete(&["dif"]), "diff\n");
    assert_eq!(complete(&["apply", "--wat"]), "--watch\n");
    for shell in ["zsh", "fish"] {
        assert_contains(&holdfast().args(["completions", shell]).ok(), &["holdfast", "against"]);
    }
}
