//! `assize bench`.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const CHATS: &str = r#"
agents:
  bot:
    protocol: openai
    url: ${env.REAL_URL}
    api_key: ${env.REAL_KEY}
    model: large
    tools: {look: {result: seen}}
    stress: {url: "${env.ASSIZE_MOCK_URL}/v1", model: mock-ai, api_key: null}
cases:
  looks: {steps: [{chat: look, expect: {tool_names: [look]}}], judge: true}
  greets: {steps: [{chat: hello}]}
"#;

fn chats() -> Project {
    let rules = "rules: [{keywords: look, tools: [{name: look}]}]";
    Project::new(CHATS).file("rules.yaml", rules).env("EVAL_MOCK__RULES", "rules.yaml")
}

#[track_caller]
fn summary(project: &Project, args: &str, exit: i32) -> Value {
    let args: Vec<_> = ["bench", "--json"].into_iter().chain(args.split_whitespace()).collect();
    serde_json::from_str(&project.assize(&args).exits(exit).stdout).unwrap()
}

fn executions(project: &Project) -> Vec<Value> {
    project.read("results/latest/executions.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn counts(summary: &Value) -> [u64; 3] {
    ["total_prompts", "successful", "failed"].map(|name| summary[name].as_u64().unwrap())
}

#[test]
fn stress_goes_round_the_cases_with_the_mock_and_without_a_judge() {
    // Without a key, a model judge would stop the run at once.
    let project = chats().env("EVAL_AGENT_JUDGE", 1).env("EVAL_MOCK__FIRST_MS", 20);
    let found = summary(&project, "--mode stress --concurrency 25 --executions 101 --model costly", 0);
    assert_eq!(counts(&found), [101, 101, 0]);
    assert_eq!([&found["cases"]["t::looks"]["executions"], &found["cases"]["t::greets"]["executions"]], [51, 50]);
    assert_eq!([&found["tool_call_breakdown"], &found["models"]], [&json!({"look": 51}), &json!(["mock-ai"])]);
    assert_eq!(found["slowest_tool_calls"][0]["tool_name"], "look");
    let cold = ["min", "p50", "p90", "p99", "max"].map(|name| found["cold_start_ms"][name].as_f64().unwrap());
    assert!(cold.is_sorted() && cold[0] >= 20.0, "{cold:?}");
    assert!(found["avg_duration_ms"].as_f64() > found["avg_cold_start_ms"].as_f64());

    let mut numbers: Vec<_> = executions(&project).iter().map(|line| line["number"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=101));
    let info = project.json("results/latest/run.json");
    assert_eq!([&info["kind"], &info["passed"], &info["totals"]["passed"]], [&json!("bench"), &json!(true), &json!(2)]);
    assert_eq!(info["bench"]["summary"]["duration_ms"], found["duration_ms"]);
    assert!(project.records().iter().all(|record| record["judge"].is_null()));
}

#[test]
fn core_uses_the_agent_as_written_and_the_judge() {
    let project = chats();
    let mock = Daemon::start(&project, &["mock-llm"]);
    let project = project.env("REAL_URL", &mock.url).env("REAL_KEY", "real-key-1234");
    let outcome = project.assize(&["bench", "--model", "other"]);
    outcome.exits(0).says("executions: 2: 2 successful, 0 failed").says("model: other").says("cold start");
    assert_eq!(outcome.record("t::looks")["judge"]["verdict"], "pass");
}

#[test]
fn every_fault_of_the_model_is_a_failure_unless_allowed() {
    for fault in ["CUT", "ERROR", "RATE_LIMIT"] {
        let project = chats().env(&format!("EVAL_MOCK__{fault}_EVERY"), 4);
        let found = summary(&project, "greets --mode stress -c 5 -n 21 --max-failures 4", 1);
        assert_eq!((counts(&found), &found["failures"][0]["count"]), ([21, 16, 5], &json!(5)));
        assert_eq!(found["duration_ms"]["count"], 16);
        assert_eq!(project.records().last().unwrap()["status"], "failed");
        assert_eq!(summary(&project, "greets --mode stress -c 5 -n 21 --max-failures 5", 0)["passed"], true);
    }
}

#[test]
fn stress_refuses_a_real_agent_wherever_it_hides() {
    let agents = "agents:
  real: {protocol: custom, steps: [{run: touch called}], reply: stdout}
  front: {protocol: custom, steps: [{chat: {agent: real, message: hi}}], reply: reply, stress: {model: m}}
fixtures: {warm: {steps: [{chat: {agent: real, message: hi}}]}}
actions: {ask: {steps: [{chat: {agent: real, message: hi}}]}}";
    let cases = [
        "{steps: [{do: ask}]}",
        "{knowledge: {requirements: {known: {evidence: [{do: ask}]}}}, steps: [{run: 'true'}]}",
        "{needs: warm, steps: [{run: 'true'}]}",
        "{steps: [{run: 'true', undo: {do: ask}}]}",
        "{steps: [{chat: {agent: front, message: hi}}]}",
    ];
    for case in cases {
        let project = Project::new(&format!("{agents}\ncases: {{a: {case}}}"));
        project.assize(&["bench", "--mode", "stress"]).exits(2).says("no `stress` block in the agent `real`");
        assert!(!project.exists("called") && !project.exists("results/latest"));
        project.assize(&["bench", "--mode", "stress", "--real", "-n", "1"]).exits(0);
        assert!(project.exists("called"));
    }
}

#[test]
fn any_case_will_do_and_its_run_fixture_is_built_once_and_untimed() {
    let project = Project::new(
        "fixtures:
  shared:
    scope: run
    steps: [{run: [sh, -c, 'echo $ASSIZE_MOCK_URL >> built'], undo: {run: touch ended}}]
cases: {a: {needs: shared, steps: [{run: 'true'}]}}",
    );
    let found = summary(&project, "--mode stress -c 4 -n 12", 0);
    assert_eq!((counts(&found), &found["avg_cold_start_ms"]), ([12, 12, 0], &Value::Null));
    let built = project.read("built");
    assert!(built.starts_with("http://127.0.0.1:") && built.lines().count() == 1 && project.exists("ended"));
}

#[test]
fn with_a_rate_a_backlog_counts_in_the_times() {
    let project = Project::new("cases: {a: {steps: [{sleep: 50ms}]}}");
    let found = summary(&project, "--rate 100 --duration 100ms --concurrency 1", 0);
    assert_eq!(counts(&found), [10, 10, 0]);
    // The last is due at 90 ms, and can't end before 500.
    assert!(found["duration_ms"]["max"].as_f64().unwrap() >= 410.0, "{found}");

    summary(&project, "--rate 50 -n 5", 0);
    for line in executions(&project) {
        assert!(line["started_ms"].as_f64().unwrap() >= (line["number"].as_f64().unwrap() - 1.0) * 20.0, "{line}");
    }
    assert!((1..=3).contains(&counts(&summary(&project, "--duration 120ms", 0))[0]));
}

#[test]
fn what_measured_nothing_or_left_something_behind_is_not_green() {
    let project = Project::new(
        "cases:
  fine: {steps: [{run: 'true'}]}
  wipes: {markers: [destructive], steps: [{run: touch wiped}]}
  skips: {steps: [{skip: {because: not today}}]}
  litters: {steps: [{run: 'true', undo: {run: 'false'}}]}",
    );
    project.assize(&["bench", "wipes"]).exits(2).says("nothing to measure").says("EVAL_RUN_DESTRUCTIVE");
    project.assize(&["bench", "fine", "wipes", "-n", "4"]).exits(0).says("4 successful").says("t::wipes is left out");
    project.assize_with(&["bench", "fine", "wipes"], &[("EVAL_MAX_SKIPPED", "0")]).exits(1);
    assert!(!project.exists("wiped"));
    project.assize(&["bench", "skips"]).exits(1).says("nothing was measured");
    project.assize(&["bench", "fine", "litters", "--max-failures", "9"]).exits(1).says("left something behind");
    for args in [&["fien"][..], &["-c", "0"], &["-n", "0"], &["--rate", "NaN"], &["--duration", "0s"], &["-m", "x"]] {
        project.assize(&[&["bench"], args].concat()).exits(2);
    }
}

#[test]
fn an_interruption_runs_undo_and_accounts_for_work_in_flight() {
    let project = Project::new(
        "cases: {a: {steps: [{write: {path: 'made/${unique}', text: x}, undo: {run: 'rm made/${unique}'}}, {sleep: 5m}]}}",
    );
    let mut command = project.command(&["bench", "-c", "3", "-n", "50", "--json"]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("all three are in flight", || files_under(&project.path("made")).len() == 3);
    signal(child.id(), "TERM");
    let output = child.wait_with_output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), counts(&found), &found["cancelled"]), (Some(143), [3, 0, 0], &json!(3)));
    assert!(files_under(&project.path("made")).is_empty());
}

#[test]
fn benchmarks_have_reports_and_compare_finds_a_slowdown() {
    let project = chats();
    for first_ms in ["0", "400"] {
        let env = [("EVAL_MOCK__FIRST_MS", first_ms), ("EVAL_MOCK__CUT_EVERY", "12")];
        project.assize_with(&["bench", "greets", "--mode=stress", "-c4", "-n12", "--max-failures=1"], &env).exits(0);
    }
    project.assize(&["report"]).exits(0);
    assert!(project.read("results/latest/report.md").contains("11 successful, 1 failed"));
    project.assize(&["compare"]).exits(1).says("t::greets  p50 cold start").never_says("different loads");
    project.assize(&["compare", "latest", "previous"]).exits(0);
    project.assize(&["bench", "greets", "--mode=stress", "-n2"]).exits(0);
    project.assize(&["compare"]).exits(0).says("different loads: stress, concurrency 4; then stress, concurrency 1");
}

#[test]
fn a_case_that_gets_no_execution_is_skipped_and_counts_as_one() {
    let project = Project::new("cases: {a: {steps: [{run: 'true'}]}, b: {steps: [{run: 'false'}]}}");
    let outcome = project.assize(&["bench", "-n", "1"]);
    outcome.exits(0).says("before the turn of 1 selected case, such as t::b");
    assert_eq!(outcome.record("t::b")["status"], "skipped");
    project.assize_with(&["bench", "-n", "1"], &[("EVAL_MAX_SKIPPED", "0")]).exits(1);
    assert_eq!(project.json("results/latest/run.json")["passed"], false);
    assert_eq!(counts(&summary(&project, "t::a:: -n 2", 0)), [2, 2, 0]);
}

#[test]
fn the_limit_on_skips_is_about_cases_however_many_executions_there_are() {
    let cases = "cases: {a: {steps: [{run: 'true'}]}, b: {markers: [destructive], steps: [{run: 'true'}]}}";
    Project::new(cases).env("EVAL_MAX_SKIPPED", "10%").assize(&["bench", "-n", "20"]).exits(1);
}

#[test]
fn failures_within_the_allowance_call_no_webhook() {
    let hook = Server::start(|_| reply(200, &[], ""));
    let project = Project::new("cases: {a: {steps: [{run: 'true'}]}, b: {steps: [{run: 'false'}]}}");
    let project = project.env("EVAL_WEBHOOK", &hook.url);
    summary(&project, "--max-failures 1", 0);
    assert!(hook.requests().is_empty());
    summary(&project, "", 1);
    assert_eq!(hook.requests().len(), 1);
}

#[test]
fn stress_does_not_take_a_bug_that_only_the_judge_sees_for_gone() {
    let cases =
        "cases: {a: {steps: [{run: 'true'}]}, b: {markers: [{known_bug: noisy}], steps: [{run: 'true'}], judge: true}}";
    let found = summary(&Project::new(cases), "--mode stress -n 4", 0);
    assert_eq!([&found["successful"], &found["skipped"]], [2, 2]);
}
