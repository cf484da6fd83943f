//! What libtest's users, nextest and IDEs expect, and `assize init`.

use serde_json::{Value, json};

use crate::support::Project;

const CASES: &str = r#"cases:
  good: {steps: [{run: "true"}]}
  bad: {steps: [{run: "false"}]}
  waits: {markers: [wait_for_cli: "false"], steps: [{run: "true"}]}
"#;

#[test]
fn it_takes_every_flag_that_libtest_does() {
    let flags = "--nocapture --nocapture --no-capture --show-output --report-time --include-ignored --test -q --color never \
                 -Z unstable-options -Zunstable-options --test-threads=1 --shuffle --shuffle-seed 1 --ensure-time --exact t::good";
    let args: Vec<_> = ["run"].into_iter().chain(flags.split_whitespace()).collect();
    Project::new(CASES).assize(&args).exits(0).says("1 passed; 0 failed; 0 ignored; 0 measured; 2 filtered out");
}

#[test]
fn nextest_learns_of_skips_when_it_lists() {
    let project = Project::new(CASES).env("NEXTEST", 1);
    assert_eq!(
        project.assize(&["run", "--list", "--format", "terse"]).stdout,
        "t::good: test\nt::bad: test\nt::waits: test\n"
    );
    assert_eq!(project.assize(&["run", "--list", "--format", "terse", "--ignored"]).stdout, "t::waits: test\n");
    assert!(!project.exists("results"));
}

#[test]
fn json_events_are_what_an_editor_reads() {
    let outcome = Project::new(CASES).assize(&["run", "-j1", "-Z", "unstable-options", "--format=json"]);
    let events: Vec<Value> = outcome.exits(1).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["started", "started", "ok", "started", "failed", "started", "ignored", "failed"]);
    assert!(events[4]["stdout"].as_str().unwrap().starts_with("failed: `exit` is not as expected"));
    assert_eq!(
        events[6],
        json!({"type": "test", "event": "ignored", "name": "t::waits", "message": "waiting for `false` to pass: exit 1"})
    );
}

#[test]
fn the_index_follows_the_cases_but_never_decides_what_runs() {
    let project =
        Project::new(CASES).file("cases/main.rs", "include!(\"_index.rs\");").file("cases/_index.rs", "// stale");
    project.assize(&["check"]).exits(2).says("assize sync");
    assert_eq!(project.assize_with(&["run"], &[("CI", "true")]).records.len(), 3);
    assert_eq!(project.read("cases/_index.rs"), "// stale");
    project.run();
    assert!(project.read("cases/_index.rs").contains("    #[test] fn bad() {} // cases/t.yaml:3\n"));
    project.assize(&["check"]).exits(0);

    project.write("cases/more.yaml", "cases: {a: {steps: [{run: 'true'}]}}");
    project.assize(&["sync"]).exits(0);
    assert!(project.read("cases/_index.rs").contains("mod more {"));
}

#[test]
fn the_root_is_found_upwards_or_given() {
    let project = Project::new("cases: {a: {steps: [{run: test -d cases}]}}").file("src/deep/file", "");
    assert!(project.command(&["run"]).current_dir(project.path("src/deep")).output().unwrap().status.success());
    let root = project.path("");
    assert!(
        project.command(&["run", "--root", root.to_str().unwrap()]).current_dir("/").output().unwrap().status.success()
    );
    Project::empty().run().exits(2).says("assize init");
}

#[test]
fn init_adds_a_passing_case_and_overwrites_nothing() {
    let plain = Project::empty();
    plain.assize(&["init"]).exits(0).never_says("cargo add");
    plain.run().exits(0).says("1 passed");
    assert!(!plain.exists("cases/main.rs"));

    let package = Project::empty().file("Cargo.toml", "[package]\nname = 'x'").file(".vscode/settings.json", "{}");
    package.assize(&["init"]).exits(0).says("cargo add --dev assize").says("rust-analyzer.testExplorer");
    package.assize(&["check"]).exits(0);
    package.write("cases/example.yaml", "# mine");
    package.assize(&["init"]).exits(0);
    assert_eq!(
        package.read("Cargo.toml"),
        "[package]\nname = 'x'\n\n[[test]]\nname = \"acceptance\"\npath = \"cases/main.rs\"\nharness = false\n"
    );
    assert_eq!([package.read("cases/example.yaml"), package.read(".vscode/settings.json")], ["# mine", "{}"]);
}

#[test]
fn init_sets_up_the_editor_and_git_outside_a_cargo_package() {
    let plain = Project::empty();
    plain.assize(&["init"]).exits(0);
    assert_eq!(plain.read(".gitignore"), "/results/\n.env\n.env.*\n!.env.example\n");
    let settings: serde_json::Value = serde_json::from_str(&plain.read(".vscode/settings.json")).unwrap();
    assert_eq!(Vec::from_iter(settings.as_object().unwrap().keys()), ["yaml.schemas"]);
    assert!(plain.read(".vscode/assize.schema.json").contains("wait_for_env"));

    let used = Project::empty().file(".gitignore", "\u{feff}results\r\n/.env");
    used.assize(&["init"]).exits(0).says("added .env.* !.env.example to .gitignore");
    used.assize(&["init"]).exits(0).says("kept .gitignore");
    assert_eq!(used.read(".gitignore"), "\u{feff}results\r\n/.env\r\n\r\n.env.*\r\n!.env.example\r\n");
}

#[test]
fn init_keeps_the_example_of_the_env_file_in_git() {
    let project = Project::empty().file(".gitignore", "/results/\n.env\n!.env.example\n");
    project.assize(&["init"]).exits(0);
    project.assize(&["init"]).exits(0).says("kept .gitignore");
    assert_eq!(project.read(".gitignore"), "/results/\n.env\n!.env.example\n\n.env.*\n!.env.example\n");
}

#[test]
fn the_help_groups_every_command_by_task() {
    let help = Project::empty().assize(&["--help"]);
    help.exits(0).says("Write and run cases:\n  init ").says("Find a server's defects:\n  contract ").says("--profile");
    help.never_says("Other commands");
    Project::empty().assize(&["feedback", "--help"]).exits(0).says("Commands:").never_says("Write and run cases");
}

#[test]
fn completions_know_the_subcommands() {
    Project::empty().assize(&["completions", "bash"]).exits(0).says("--update-snapshots");
}
