//! `assize audit`: what it runs, prints and stores, and its exit status.

mod faults;
mod judge;
mod soundness;
mod weak;

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, repository, signal, wait_until};

fn audit(project: &Project, args: &[&str]) -> Value {
    let outcome = project.assize(&[&["audit", "--json"], args].concat());
    serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{}", outcome.text))
}

#[track_caller]
fn case<'a>(audit: &'a Value, name: &str) -> &'a Value {
    let found = audit["cases"].as_array().unwrap().iter().find(|case| case["name"] == format!("t::{name}"));
    found.unwrap_or_else(|| panic!("no case {name} in {audit:#}"))
}

/// The unnoticed faults of a passing case, each as `STEP KIND FIELD`.
#[track_caller]
fn missed(audit: &Value, name: &str) -> Vec<String> {
    let case = case(audit, name);
    assert_eq!(case["status"], "passed", "{name}");
    let words = |fault: &Value| ["step", "kind", "field"].map(|key| fault[key].as_str().unwrap()).join(" ");
    case["unnoticed"].as_array().unwrap().iter().map(words).collect()
}

const STRONG: &str = "  strong: {steps: [{run: echo hello, expect: {stdout: hello}}]}\n";
const LOOSE: &str = "  loose: {steps: [{run: echo bye, expect: {stdout: {not_contains: password}}}]}\n";
const WEAK: &str = r#"  weak:
    steps:
      - run: echo 42
        expect:
          stdout: {matches: '\d*'}
          exit: {lt: 128}
"#;

fn project(cases: &[&str]) -> Project {
    Project::new(&format!("cases:\n{}", cases.concat()))
}

#[test]
fn it_prints_only_what_was_missed_and_then_the_score() {
    let outcome = project(&[STRONG, LOOSE, WEAK]).assize(&["audit"]);
    let (report, _) =
        outcome.exits(1).says("error: the audit found 1 weak check").stdout.split_once("results: ").unwrap();
    insta::assert_snapshot!(report);
}

#[test]
fn the_manuals_example_is_what_it_prints() {
    let manual = std::fs::read_to_string(repository().join("docs/audit.md")).unwrap();
    let block = |language: &str| manual.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0;
    Project::empty().file("cases/words.yaml", block("yaml")).assize(&["audit"]).exits(1).says(block("text"));
}

#[test]
fn json_has_the_score_and_the_worst_case_first() {
    let audit = audit(&project(&[STRONG, LOOSE, WEAK]), &[]);
    let names: Vec<_> = audit["cases"].as_array().unwrap().iter().map(|case| &case["name"]).collect();
    assert_eq!(names, ["t::weak", "t::loose", "t::strong"]);
    assert_eq!([&audit["score"], &audit["noticed"], &audit["tried"]], [&json!(5.0 / 12.0), &json!(5), &json!(12)]);
    let weak = &case(&audit, "weak")["weak_checks"][0];
    assert_eq!([&weak["line"], &weak["reason"]], [&json!(8), &json!(r"`\d*` matches every text, even an empty one")]);
}

#[test]
fn the_exit_status_is_1_for_a_failure_a_low_score_or_nothing_to_audit() {
    let loose = project(&[STRONG, LOOSE]);
    loose.assize(&["audit"]).exits(0).says("score: 62%, 5 of 8 faults noticed; 0 weak checks");
    loose.assize(&["audit", "--min-score", "62.5%"]).exits(0);
    loose.assize(&["audit", "--min-score", "0.63"]).exits(1).says("the score, 5 of 8, is under `--min-score 0.63`");
    loose.assize(&["audit", "--min-score", "80"]).exits(2).says("write a share such as 0.9 or 90%");
    loose.assize(&["audit", "strong", "--min-score", "1"]).exits(0).says("score: 100%").never_says("loose");

    let failing = project(&[STRONG, "  bad: {steps: [{run: echo a, expect: {stdout: b}}]}\n"]);
    failing.assize(&["audit"]).exits(1).says("---- t::bad ----").says("`stdout` is not as expected");
    assert_eq!(case(&audit(&failing, &[]), "bad")["tried"], 0);

    for nothing in
        ["  a: {markers: [wait_for_env: [UNSET]], steps: [{run: 'true'}]}\n", "  a: {steps: [{sleep: 1ms}]}\n"]
    {
        project(&[nothing]).assize(&["audit"]).exits(1).says("nothing could be audited");
    }
}

#[test]
fn the_flags_of_a_test_binary_audit_too() {
    let project = project(&[STRONG, WEAK]);
    project.assize(&["run", "--audit", "--quiet"]).exits(1).says("1 weak check");
    project.assize(&["run", "--audit", "--exact", "t::strong", "--min-score", "1"]).exits(0).says("score: 100%");
    project.assize(&["run", "--min-score", "1"]).exits(2).says("--audit");
    project.run().exits(0);
}

#[test]
fn the_product_runs_once_with_its_undo_and_no_file_changes() {
    let project = Project::new(
        r#"
cases:
  a:
    steps:
      - sh: echo create >> log; echo '{"id":7}'
        save: {id: json.id}
        expect: {json: {snapshot: true}}
        undo: {run: [sh, -c, "echo delete $0 >> log", "${id}"]}
      - run: [sh, -c, "echo read $0 >> log", "${id}"]
"#,
    );
    project.assize(&["run", "--update-snapshots"]).exits(0);
    project.write("log", "");
    let before = project.everything_in("cases");
    assert_eq!(missed(&audit(&project, &["--fields"]), "a"), ["2 error_text stdout"]);
    assert_eq!(project.read("log"), "create\nread 7\ndelete 7\n");
    assert_eq!(project.everything_in("cases"), before);
}

#[test]
fn it_is_stored_and_reported_but_is_no_sighting() {
    let project = project(&[STRONG, LOOSE, WEAK]);
    let printed = audit(&project, &[]);
    assert_eq!(project.json("results/latest/audit.json"), printed);
    let info = project.json("results/latest/run.json");
    assert_eq!([&info["kind"], &info["passed"], &info["audit"]["weak"]], [&json!("audit"), &json!(false), &json!(1)]);
    std::fs::remove_file(project.path("results/latest/report.html")).unwrap();
    project.assize(&["report"]).exits(1);
    assert!(project.read("results/latest/report.html").contains("matches every text"));
    assert!(project.read("results/latest/report.md").contains("5 of 12 faults noticed; 1 weak check"));
    assert!(!project.exists("results/feedback.json"));
}

#[test]
fn no_secret_is_printed_or_stored() {
    let project = Project::new(
        r#"
cases:
  a:
    steps:
      - run: [echo, '{"${env.API_TOKEN}": [1, 2], "n": 1}']
        expect:
          "'sk-0123456789abcdef' | length": 19
          json['sk-0123456789abcdef'] | length: {gte: 0}
"#,
    )
    .env("API_TOKEN", "sk-0123456789abcdef");
    for format in [&[][..], &["--json"]] {
        let outcome = project.assize(&[&["audit", "--fields"], format].concat());
        outcome.exits(1).says("2 weak checks").says("[masked]").never_says("0123456789");
    }
    assert!(!project.everything_in("results").contains("0123456789abcdef"));
}

#[test]
fn an_interrupted_audit_cleans_up_and_has_no_score() {
    let project = Project::new("cases: {a: {steps: [{run: touch made, undo: {run: rm made}}, {sleep: 60s}]}}");
    let child = project.command(&["audit"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the step has run", || project.exists("made"));
    signal(child.id(), "INT");
    let output = child.wait_with_output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(!project.exists("made") && !project.exists("results/latest/audit.json"));
    assert_eq!(project.json("results/latest/run.json")["complete"], false);
}

#[test]
fn too_many_skips_fail_it_and_are_reported_once() {
    let project = project(&[STRONG, "  a: {markers: [wait_for_env: [UNSET]], steps: [{run: 'true'}]}\n"]);
    project.assize_with(&["audit"], &[("EVAL_MAX_SKIPPED", "0")]).exits(1).says("1 of 2 cases skipped");
    assert_eq!(project.json("results/latest/run.json")["passed"], false);
    assert_eq!(project.read("results/latest/report.md").matches("1 of 2 cases skipped").count(), 1);
}

#[test]
fn a_deeply_nested_check_takes_no_exponential_time() {
    let check = (1..22).fold("exit == 0".to_owned(), |inner, code| format!("({inner} or exit == {code})"));
    let nested = format!("  a: {{steps: [{{run: echo a, expect: {{stdout: a, '{check}': true}}}}]}}\n");
    project(&[&nested]).assize(&["audit"]).exits(0).says("0 weak checks");
}
