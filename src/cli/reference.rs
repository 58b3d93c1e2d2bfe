//! Writes `docs/commands.md` from the commands themselves.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

const INTRODUCTION: &str = "# Commands

<!-- Generated from src/cli by `make reference`. -->

This page has what `--help` prints. The exit status is 0 for success, 1 when `diff` found differences, and 2 or more
for an error. Every command takes these flags:
";

fn section(command: &Command) -> String {
    let name = command.get_bin_name().unwrap_or_default();
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let about =
        Vec::from_iter(about.split("\n\n").map(|it| format!("{}.\n", it.trim_end_matches('.'))));
    let mut parts = vec![format!("## {name}\n"), about.join("\n")];
    // A command that only groups others has their examples.
    if !command.is_subcommand_required_set() {
        let examples = command.get_after_help().unwrap().to_string();
        let examples = examples.lines().filter_map(|line| line.strip_prefix("  "));
        parts.push(format!("```sh\n{}\n```\n", Vec::from_iter(examples).join("\n")));
    }
    parts.extend(table(command.get_arguments().filter(|it| !it.is_global_set())));
    parts.extend(sections(command));
    parts.join("\n")
}

fn sections(parent: &Command) -> impl Iterator<Item = String> {
    parent.get_subcommands().filter(|it| it.get_name() != "help").map(section)
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> Option<String> {
    let shown = |it: &&Arg| !it.is_hide_set() && ![Some('h'), Some('V')].contains(&it.get_short());
    let rows = String::from_iter(arguments.filter(shown).map(row));
    (!rows.is_empty()).then(|| format!("| Argument | Meaning |\n|---|---|\n{rows}"))
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|it| format!("-{it}, ")).unwrap_or_default();
    let help = argument.get_long_help().or(argument.get_help()).unwrap().to_string();
    let mut help = help.replace("\n\n", ". ");
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|it| it.get_name()));
        if !choices.is_empty() && choices != ["true", "false"] {
            help += &format!(" [one of: {}]", choices.join(", "));
        }
        for default in argument.get_default_values() {
            help += &format!(" [default: {}]", default.display());
        }
    }
    format!("| `{short}{argument}` | {} |\n", help.replace('|', "\\|"))
}

#[test]
fn the_manual_has_every_command_and_flag() {
    let mut root = Cli::command();
    root.build();
    let head = [INTRODUCTION.into(), table(root.get_arguments()).unwrap()];
    let generated = Vec::from_iter(head.into_iter().chain(sections(&root))).join("\n");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    let shipped = std::fs::read_to_string(path).unwrap();
    assert!(shipped == generated, "docs/commands.md differs from the code: run `make reference`");
}
