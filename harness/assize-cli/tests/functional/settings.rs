//! Settings and their layers.

use crate::support::Project;

fn project() -> Project {
    Project::new("cases: {a: {steps: [{run: 'true'}]}}")
}

#[test]
fn each_layer_wins_over_the_next_and_config_says_which() {
    let project = project()
        .file("assize.toml", "\u{feff}jobs = 1\r\nkeep_runs = 1\r\nrun_id = 'toml'\r\n[judge]\r\nmodel = 'toml'\r\napi_key = 'sk-very-secret'\r\n")
        .file(".env", "\u{feff}EVAL_JOBS=2\r\nEVAL_KEEP_RUNS=2\r\nEVAL_RUN_ID=007\r\nEVAL_JUDGE__MODEL=\r\n")
        .file("~/.env.secrets", "export EVAL_JOBS=3\nexport EVAL_KEEP_RUNS=3\n")
        .env("EVAL_JOBS", 4)
        .env("EVAL_RUN_ID", "");
    let outcome = project.assize(&["config"]);
    let lines: Vec<_> =
        outcome.exits(0).stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for wanted in [
        "jobs 4 (environment)",
        "keep_runs 3 (~/.env.secrets)",
        "run_id 007 (.env)",
        "judge.model toml (assize.toml)",
        "judge.api_key [masked] (assize.toml)",
        "agent_judge false (default)",
    ] {
        assert!(lines.iter().any(|line| line == wanted), "{wanted}\n{}", outcome.text);
    }
    project.assize(&["run", "--test-threads", "5"]).exits(0);
    assert_eq!(project.json("results/latest/run.json")["settings"]["jobs"], 5);
}

#[test]
fn a_bad_setting_names_its_place() {
    let wrong =
        project().file("assize.toml", "job = 2\nagent_judge = 'maybe'\n[judge]\nrun_destructive = true\ntimeout = 5\n");
    insta::assert_snapshot!(wrong.env("EVAL_MAX_SKIPPED", "some").run().exits(2).text);
    project().assize(&["run", "--test-threads", "0"]).exits(2).says("a whole number from 1");
    project().file(".env", "A=1\nB='hunter2\n").run().exits(2).says(".env:2").never_says("hunter2");
    project().env("EVAL_JUDGE_MODEL", "m").run().exits(0).says("did you mean `EVAL_JUDGE__MODEL`?");
}

#[test]
fn a_bad_setting_that_holds_a_secret_is_not_quoted() {
    for (line, cause) in [
        ("webhok = 'http://127.0.0.1:9/hooks/918273645546'", "unknown setting `webhok`"),
        ("webhook = 'http://127.0.0.1:9/hooks/918273645546", "assize.toml:1"),
        ("judge.api_key = 918273645546", "invalid `judge.api_key`: expected text in quotes"),
    ] {
        project().file("assize.toml", line).run().exits(2).says(cause).never_says("918273645546");
    }
}

#[test]
fn a_file_that_was_saved_under_a_slightly_other_name_is_not_passed_over() {
    project().file("Assize.TOML", "job = 2").run().exits(2).says("unknown setting `job`");
    project().file("cases/b.yaml.txt", "cases: {}").run().exits(0).says("cases/b.yaml.txt isn't read");
}

#[test]
fn a_model_without_a_key_stops_the_run_at_once() {
    let project = project().env("EVAL_AGENT_JUDGE", 1).env("EVAL_JUDGE__BASE_URL", "http://127.0.0.1:9");
    project.run().exits(2).says("ANTHROPIC_API_KEY");
    assert!(!project.exists("results/runs"));
}
